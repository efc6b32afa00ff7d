-- Cron. Everyone may work out the tick after this one, and the first to move the time on makes the job.
local function due_ticks()
  local ticks = {}
  for i, fn in ipairs(ripe(key.cron)) do
    ticks[i] = {at = tonumber(call('ZSCORE', key.cron, fn)), spec = call('HGET', key.catalog, fn)}
  end
  return ticks
end

function ops.tick(op)
  local job = op.job
  if tonumber(call('ZSCORE', key.cron, job.fn)) ~= op.at then return false end
  call('ZADD', key.cron, op.next, job.fn)
  local last = load(call('HGET', key.clock, 'cron:' .. job.fn) or '')
  if last and last.status == 'queued' and last.attempt == 0 then skip(last, 'It had not started by the next tick.') end
  call('HSET', key.clock, 'cron:' .. job.fn, job.id)
  create(job, op.record)
  return true
end

-- A tick that is due stays due, and one that has gone by is not set again.
local function set_cron(fn, first)
  local at = tonumber(call('ZSCORE', key.cron, fn))
  if not first then
    call('ZREM', key.cron, fn)
  elseif not at or (at > now and first > now) then
    call('ZADD', key.cron, first, fn)
  end
end
