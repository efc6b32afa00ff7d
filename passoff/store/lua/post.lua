-- Accepting a job.
local function memory_is_short()
  return once('memory', function()
    local info = call('INFO', 'memory')
    local most = tonumber(string.match(info, '\nmaxmemory:(%d+)'))
    return most > 0 and tonumber(string.match(info, '\nused_memory:(%d+)')) >= 0.8 * most
  end)
end

-- `record` holds the fields of RQ's job hash.
local function create(job, record, due)
  job.format, job.attempt, job.posted = FORMAT, 0, now
  if not job.parent then tally(job.fn, 'posted') end
  record.created_at = stamp()
  call('HSET', key.job .. job.id, unpack(as_flat(record)))
  call('SADD', key.queues, key.queue .. job.origin)
  if job.expires then
    job.stale = (due or now) + job.expires
    call('ZADD', key.stale, job.stale, job.id)
  end
  if due and due > now then schedule(job, due, 'delay') else enqueue(job) end
end

-- The earlier post that this one repeats. A strict key answers for its job whatever became of it.
local function earlier_post(op)
  for _, wanted in ipairs(op.repeats) do
    local entry = call('GET', key.repeats .. wanted.digest)
    entry = entry and cjson.decode(entry)
    local job = entry and load(entry.ids[1])
    if job and (wanted.strict or job.status == 'finished' or not ENDED[job.status]) then return entry end
  end
end

local function remember_post(op, ids)
  for _, wanted in ipairs(op.repeats) do
    call('SET', key.repeats .. wanted.digest, cjson.encode({ids = ids, content = op.content, lasts = wanted.lasts}))
    if wanted.lasts then call('PEXPIRE', key.repeats .. wanted.digest, wanted.lasts) end
  end
end

-- A post that `dedupe` merged may bring a key of its own, which must go on leading to the same job.
local function remember_repeat(op, ids)
  local job = load(ids[1])
  for _, wanted in ipairs(op.repeats) do
    if not wanted.lasts and #job.repeats < 20 and not contains(job.repeats, wanted.digest) then
      job.repeats[#job.repeats + 1] = wanted.digest
      call('HSET', key.job .. job.id, 'passoff', cjson.encode(job))
      call('SET', key.repeats .. wanted.digest, cjson.encode({ids = ids, content = op.content}))
      if ENDED[job.status] then call('PEXPIREAT', key.repeats .. wanted.digest, job.since + job.keep) end
    end
  end
end

local function rate_refusal(op)
  if not op.sender or op.rate == 0 then return end
  local counter = key.rate .. op.sender
  local posts = call('INCR', counter)
  if posts == 1 then call('PEXPIRE', counter, 60000) end
  if posts > op.rate then return {refused = 'rate', wait = call('PTTL', counter)} end
end

-- The ignorable jobs that would have to go to make room for this post, or nil if that would not be enough.
local function jobs_to_shed(op)
  local queue, shed = op.job.queue, {}
  local excess = (tonumber(call('HGET', key.backlog, queue)) or 0) + #op.starts - op.backlog
  if excess <= 0 then return shed end
  if op.job.level == IGNORABLE then return nil end
  local origin = queue .. '.ignorable'
  local queued = call('LRANGE', key.queue .. origin, 0, 299)
  for _, ids in ipairs({queued, call('ZRANGE', registry('scheduled', origin), 0, 299)}) do
    for _, id in ipairs(ids) do
      local job = load(id)
      if job and job.attempt == 0 and not job.parent and not ENDED[job.status] then shed[#shed + 1] = job end
      if #shed == excess then return shed end
    end
  end
end

local function refusal_of(op)
  if call('HEXISTS', key.catalog, op.job.fn) == 0 then return {refused = 'removed'} end
  if memory_is_short() then return {refused = 'memory'} end
  return not jobs_to_shed(op) and {refused = 'backlog'} or rate_refusal(op)
end

ops.check_room = refusal_of

local function ids_of(op)
  local ids = {}
  for i, start in ipairs(op.starts) do ids[i] = start.id end
  return ids
end

local function accept(op)
  for _, job in ipairs(jobs_to_shed(op)) do skip(job, 'Its queue was full, and it is ignorable.') end
  if op.job.files then call('ZREM', key.trash, op.job.id) end
  remember_post(op, ids_of(op))
  for _, start in ipairs(op.starts) do
    local job = as_map(as_flat(op.job))
    job.id = start.id
    -- `now` is rounded down, and a job must never be early.
    create(job, op.record, start.at or (start.delay > 0 and now + start.delay + 1 or nil))
  end
end

local function receipt(ids)
  local facts = facts_of(ids[1])
  facts.ids = ids
  return facts
end

function ops.post(op)
  if call('EXISTS', key.job .. op.job.id) == 1 then return receipt(ids_of(op)) end

  -- A repeat needs no room, and is not held against its sender.
  local earlier = earlier_post(op)
  if earlier then
    if earlier.content ~= op.content then return {refused = 'key'} end
    remember_repeat(op, earlier.ids)
    return receipt(earlier.ids)
  end
  local refusal = refusal_of(op)
  if refusal then return refusal end
  accept(op)
  return receipt(ids_of(op))
end
