-- The facts behind a checkup. Nothing here writes.
local function watches(filter, queue)
  return (#filter.queues == 0 or contains(filter.queues, queue)) and not contains(filter.ignore, queue)
end

local function is_paused(queue)
  return call('EXISTS', key.suspended) == 1 or call('SISMEMBER', key.paused, queue) == 1
end

local function is_quiet(holder)
  return once('quiet ' .. holder, function()
    local lease = call('HMGET', key.holder .. holder, 'beat', 'lease')
    return not lease[1] or now - lease[1] > math.max(lease[2] / 4, 1500)
  end)
end

local function is_served(job)
  return once('served ' .. job.fn .. ' ' .. job.queue, function()
    for holder, filter in pairs(as_map(call('HGETALL', key.serves .. job.fn))) do
      if watches(cjson.decode(filter), job.queue) and not is_quiet(holder) then return true end
    end
    return false
  end)
end

local function position(job)
  local ahead = 0
  for _, line in ipairs(all_lines()) do
    if line.queue == job.queue and line.level <= job.level then
      local last = line.level < job.level and '+inf' or job.ticket - 1
      ahead = ahead + call('ZCOUNT', key.line .. line.name, '-inf', last)
    end
  end
  return ahead + 1
end

local function facts_of(id)
  local fields = call('HMGET', key.job .. id, 'passoff', 'meta', 'passoff:data', 'passoff:error')
  if not fields[1] then return false end
  local job = cjson.decode(fields[1])
  local facts = {now = now, job = job, meta = fields[2], data = fields[3], error = fields[4]}
  if job.status == 'queued' or job.status == 'deferred' then
    facts.served, facts.paused = is_served(job), is_paused(job.queue)
    facts.image = not facts.served and call('HGET', key.scaler, 'function:' .. job.fn)
    if job.map then facts.idle = (call('HGET', key.map .. id, 'busy') or '0') == '0' else facts.position = position(job) end
  elseif job.status == 'started' then
    facts.quiet = is_quiet(job.holder)
  elseif job.status == 'finished' then
    local latest = call('XREVRANGE', key.results .. id, '+', '-', 'COUNT', 1)[1]
    facts.result = latest and as_map(latest[2]).return_value
  end
  return facts
end

function ops.checkup(op)
  return facts_of(op.id)
end
