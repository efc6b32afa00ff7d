-- What a visitor or an operator can do to a job. `request` is unique to the call, so a resent one acts once.
function ops.cancel(op)
  local job = load(op.id)
  if not job then return false end
  if job.request ~= op.request then
    if ENDED[job.status] then return {refused = 'state'} end
    job.request = op.request
    revoke(job)
    note(job, 'Canceled.')
    conclude(job, 'canceled')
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
    if field == job.culprit or string.sub(field, 1, 6) == 'tries:' then call('HDEL', key.steps .. job.id, field) end
  end
  job.ticket, job.culprit, job.crashes, job.own_crashes, job.timeouts, job.alone = nil, nil, nil, nil, nil, nil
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
