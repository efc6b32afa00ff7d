-- Accepting a job.
local function memory_is_short()
  return once('memory', function()
    local info = call('INFO', 'memory')
    local most = tonumber(string.match(info, '\nmaxmemory:(%d+)'))
    return most > 0 and tonumber(string.match(info, '\nused_memory:(%d+)')) >= 0.8 * most
  end)
end

-- `record` holds the fields of RQ's job hash.
local function create(job, record)
  job.format, job.attempt, job.posted = FORMAT, 0, now
  record.created_at = stamp()
  call('HSET', key.job .. job.id, unpack(as_flat(record)))
  call('SADD', key.queues, key.queue .. job.origin)
  enqueue(job)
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

local function room_refusal(op, queue)
  if memory_is_short() then return {refused = 'memory'} end
  if (tonumber(call('HGET', key.backlog, queue)) or 0) >= op.backlog then return {refused = 'backlog'} end
end

function ops.check_room(op)
  return room_refusal(op, op.queue) or rate_refusal(op)
end

function ops.post(op)
  local job = op.job
  if call('EXISTS', key.job .. job.id) == 1 then return facts_of(job.id) end

  -- A repeat needs no room, and is not held against its sender.
  local earlier = earlier_post(op)
  if earlier then
    if earlier.content ~= op.content then return {refused = 'key'} end
    remember_repeat(op, earlier.ids)
    return facts_of(earlier.ids[1])
  end
  local refusal = room_refusal(op, job.queue) or rate_refusal(op)
  if refusal then return refusal end

  if job.files then call('ZREM', key.trash, job.id) end
  remember_post(op, {job.id})
  create(job, op.record)
  return facts_of(job.id)
end
