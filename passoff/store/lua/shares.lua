-- Giving back a share of a `limit(...)`. A token is unique to one `with`, and ends in /AT_ONCE.
local batch = require('batch')
local keys = require('keys')

local call = batch.call
local M = {}

function M.at_once(token)
  return tonumber(string.match(token, '/(%d+)$'))
end

function M.leave(name, token)
  if call('ZREM', keys.limit .. name, token) == 0 then return end
  local last = M.at_once(token) - 1
  local admitted = call('ZRANGE', keys.limit .. name, last, last)[1]
  if admitted then batch.announce(keys.turns, admitted) end
end

function M.leave_all(id, execution)
  local shares = keys.shares .. id .. ':' .. execution
  for _, entry in ipairs(call('SMEMBERS', shares)) do
    local token, name = string.match(entry, '^(%S+) (.*)$')
    M.leave(name, token)
  end
  call('DEL', shares)
end

return M
