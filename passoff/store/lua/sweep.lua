-- Housekeeping. There is no leader: every worker and gateway does it, and doing it twice is harmless.
local function forget_expired()
  local entries = ripe(key.expiry)
  for _, entry in ipairs(entries) do
    local id, fn, origin, status, files = string.match(entry, '^(%S+) (%S+) (%S+) (%S+) (%S+)')
    if files == 'files' then call('ZADD', key.trash, now, id) end
    call('ZREM', registry(status, origin), id)
    call('ZREM', index(fn, status), id)
    call('ZREM', key.expiry, entry)
  end
  return #entries
end

-- `rq requeue` and dashboards push an ended job into its RQ queue. Nothing claims it there, so it comes to the front.
local function adopt_requeued()
  for _, queue in ipairs(call('SMEMBERS', key.queues)) do
    for _ = 1, 100 do
      local id = call('LINDEX', queue, 0)
      local job = id and load(id)
      if not job or not ENDED[job.status] then break end
      call('LPOP', queue)
      if not job.parent then revive(job) end
    end
  end
end

function ops.sweep(op)
  -- First, since it frees memory, and a Redis that is full refuses the rest.
  local forgotten = forget_expired()
  -- After an outage, every worker gets one lease's time to come back.
  if time_since_outage(op.lease) > op.lease then
    for _, holder in ipairs(ripe(key.leases)) do bury(holder, op.cause) end
  end
  promote()
  adopt_requeued()
  retire_removed(op)
  forget_old_callbacks()
  return {more = forgotten == 1000, ticks = due_ticks()}
end
