-- `limit(...)`: a line of tokens, of which the first `at_once` may run, and the time at which the next may start.
-- A token is unique to one `with`, and ends in /AT_ONCE.
local function at_once_of(token)
  return tonumber(string.match(token, '/(%d+)$'))
end

local function leave_limit(name, token)
  if call('ZREM', key.limit .. name, token) == 0 then return end
  local last = at_once_of(token) - 1
  local admitted = call('ZRANGE', key.limit .. name, last, last)[1]
  if admitted then announce(channel.turns, admitted) end
end

local function leave_all_limits(id, execution)
  local shares = key.shares .. id .. ':' .. execution
  local entries = call('SMEMBERS', shares)
  for _, entry in ipairs(entries) do
    local token, name = string.match(entry, '^(%S+) (.*)$')
    leave_limit(name, token)
  end
  if #entries > 0 then call('DEL', shares) end
end

local function holds(op)
  return call('ZSCORE', key.wip .. op.origin, op.id .. ':' .. op.execution) and call('EXISTS', key.job .. op.id) == 1
end

-- Replies with how long to `wait` for the start that this reserves, or with nothing if the token is still in line.
function ops.enter_limit(op)
  if not holds(op) then return false end
  local at_once, line = at_once_of(op.token), key.limit .. op.name
  if at_once > 0 then
    if call('SADD', key.shares .. op.id .. ':' .. op.execution, op.token .. ' ' .. op.name) == 1 then
      call('ZADD', line, call('HINCRBY', key.clock, 'ticket', 1), op.token)
    end
    if call('ZRANK', line, op.token) >= at_once then return {} end
  end
  if not op.gap then return {wait = 0} end
  local exactly = time[1] * 1000 + time[2] / 1000
  local start = math.max(exactly, tonumber(call('GET', key.pace .. op.name)) or 0)
  call('SET', key.pace .. op.name, string.format('%.3f', start + op.gap), 'PXAT', math.ceil(start + op.gap) + 1)
  return {wait = start - exactly}
end

function ops.leave_limit(op)
  call('SREM', key.shares .. op.id .. ':' .. op.execution, op.token .. ' ' .. op.name)
  leave_limit(op.name, op.token)
end
