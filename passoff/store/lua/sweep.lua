-- Housekeeping. There is no leader: every worker and gateway does it, and doing it twice is harmless.
local function forget_expired()
  local entries = ripe(key.expiry)
  for _, entry in ipairs(entries) do
    local id, fn, origin, status = string.match(entry, '^(%S+) (%S+) (%S+) (%S+)')
    call('ZREM', registry(status, origin), id)
    call('ZREM', index(fn, status), id)
    call('ZREM', key.expiry, entry)
  end
  return #entries
end

function ops.sweep(op)
  -- After an outage, every worker gets one lease's time to come back.
  if time_since_outage(op.lease) > op.lease then
    for _, holder in ipairs(ripe(key.leases)) do bury(holder, op.cause) end
  end
  promote()
  return {more = forget_expired() == 1000}
end
