-- Callbacks. Each holds its own copy of the checkup's facts, so it outlasts a retry of its job, and `keep`.
local CALLBACK_LIFE = 2 * 86400 * 1000

queue_callback = function(job)
  local name = job.id .. '-' .. call('HINCRBY', key.clock, 'ticket', 1)
  call('HSET', key.callback .. name, 'url', job.callback, 'facts', cmsgpack.pack(facts_of(job.id)))
  call('PEXPIRE', key.callback .. name, CALLBACK_LIFE)
  call('ZADD', key.callbacks, now, name)
  announce(channel.changes, 'callbacks')
end

local function forget_old_callbacks()
  call('ZREMRANGEBYSCORE', key.callbacks, '-inf', now - CALLBACK_LIFE)
end

-- Each falls due again after `lease`, in case its sender dies.
function ops.take_callbacks(op)
  local taken = {}
  for _, name in ipairs(call('ZRANGEBYSCORE', key.callbacks, '-inf', now, 'LIMIT', 0, op.room)) do
    local fields = call('HMGET', key.callback .. name, 'url', 'facts', 'tries')
    if fields[1] then
      call('ZADD', key.callbacks, now + op.lease, name)
      local facts, tries = cmsgpack.unpack(fields[2]), tonumber(fields[3]) or 0
      taken[#taken + 1] = {name = name, url = fields[1], facts = facts, tries = tries}
    else
      call('ZREM', key.callbacks, name)
    end
  end
  return taken
end

function ops.settle_callback(op)
  local callback = key.callback .. op.name
  if call('EXISTS', callback) == 0 or (tonumber(call('HGET', callback, 'tries')) or 0) >= op.tries then return end
  if op.wait then
    call('HSET', callback, 'tries', op.tries)
    call('ZADD', key.callbacks, now + op.wait, op.name)
  else
    call('DEL', callback)
    call('ZREM', key.callbacks, op.name)
  end
  local job = load(op.id)
  if not job then return end
  note(job, op.note)
  if ENDED[job.status] then call('PEXPIREAT', key.log .. job.id, job.since + job.keep) end
end
