-- How full Redis is. Copied jobs leave first, then anonymous posts are refused, and then all. The rest is for the
-- jobs that have been accepted.
local batch = require('batch')

local M = {}

M.FOR_COPIED, M.FILLING, M.FOR_ANONYMOUS, M.FOR_POSTS = 0.5, 0.55, 0.7, 0.8
local ASSUMED = 2 ^ 30

local memory = batch.memoize(function()
  local info = batch.call('INFO', 'memory')
  local most = tonumber(string.match(info, '\nmaxmemory:(%d+)'))
  return {used = tonumber(string.match(info, '\nused_memory:(%d+)')), most = most}
end)

function M.memory()
  return memory(true)
end

-- A Redis with no `maxmemory` refuses nothing.
function M.is_past(share)
  local found = memory(true)
  return found.most > 0 and found.used >= share * found.most
end

-- What to plan for.
function M.size()
  local most = memory(true).most
  return most > 0 and most or ASSUMED
end

return M
