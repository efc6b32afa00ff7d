-- What a visitor, an operator or the passing of time can do to a job.

-- `Job.cancel()` in stock RQ sets the status and no more. This makes that a whole end, once the job is vacated.
local function ends_if_canceled_in_rq(job)
  if call('HGET', key.job .. job.id, 'status') ~= 'canceled' then return false end
  abort(job, 'canceled')
  return true
end

local function promote()
  for _, id in ipairs(ripe(key.stale)) do
    local job = load(id)
    if job then skip_as_stale(job) else call('ZREM', key.stale, id) end
  end
  for _, id in ipairs(ripe(key.due)) do
    local job = load(id)
    if job and job.status == 'scheduled' then
      vacate(job)
      if not ends_if_canceled_in_rq(job) then enqueue(job) end
    else
      call('ZREM', key.due, id)
      if not job then vanished(id) end
    end
  end
end

-- `request` is unique to the call, so that one which is sent again acts once.
function ops.cancel(op)
  local job = load(op.id)
  if not job then return false end
  if job.request ~= op.request then
    if ENDED[job.status] then return {refused = 'state'} end
    job.request = op.request
    revoke(job)
    note(job, 'Canceled.')
    abort(job, 'canceled')
  end
  return facts_of(op.id)
end

local function revive(job)
  vacate(job)
  for _, name in ipairs(own_keys(job)) do call('PERSIST', name) end
  for _, name in ipairs(own_repeats(job)) do
    if not cjson.decode(call('GET', name)).lasts then call('PERSIST', name) end
  end
  call('HDEL', key.job .. job.id, 'passoff:error')
  call('HSET', key.job .. job.id, 'ended_at', '')
  for _, field in ipairs(call('HKEYS', key.steps .. job.id)) do
    if contains(job.culprits or {}, field) or string.sub(field, 1, 6) == 'tries:' then
      call('HDEL', key.steps .. job.id, field)
    end
  end
  job.ticket, job.culprits, job.crashes, job.own_crashes, job.timeouts, job.alone = nil, nil, nil, nil, nil, nil
  -- If its function has been removed, the next sweep ends it again.
  call('HSETNX', key.homes, job.fn, '')
  note(job, 'Retried by hand.')
  enqueue(job)
end

function ops.retry(op)
  local job = load(op.id)
  if not job then return false end
  if job.request ~= op.request then
    if job.status ~= 'failed' and job.status ~= 'canceled' then return {refused = 'state'} end
    job.request = op.request
    revive(job)
  end
  return facts_of(op.id)
end
