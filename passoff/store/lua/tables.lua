-- Between Lua's tables and Redis's flat lists.
local M = {}

function M.as_map(flat)
  local map = {}
  for i = 1, #flat, 2 do map[flat[i]] = flat[i + 1] end
  return map
end

function M.contains(list, wanted)
  for _, value in ipairs(list) do
    if value == wanted then return true end
  end
  return false
end

function M.size(strings)
  local size = 0
  for _, value in ipairs(strings) do size = size + #value end
  return size
end

-- A page of a large value ends once it has passed this many bytes.
M.PAGE = 256 * 1024

return M
