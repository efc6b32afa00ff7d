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

function ops.post(op)
  local job = op.job
  if call('EXISTS', key.job .. job.id) == 1 then return facts_of(job.id) end

  local earlier = earlier_post(op)
  if earlier then return earlier.content == op.content and facts_of(earlier.ids[1]) or {refused = 'key'} end
  if memory_is_short() then return {refused = 'memory'} end

  remember_post(op, {job.id})
  create(job, op.record)
  return facts_of(job.id)
end
