-- The script's entry. ARGV[1] is the format that the sender writes. ARGV[2] is the time after which it has given up,
-- or `retrying`. Each further argument is one operation: a module, a function in it, and the arguments.
--
-- The reply is the time, and then one reply or error for each operation that ran. A batch stops early once it has done
-- enough work or has enough to say, and the sender sends the rest again.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')
local tables = require('tables')

local MOST_PARAMETERS = 6
local TRUE = cmsgpack.pack(true)
local UNWRITABLE = {OOM = true, READONLY = true, MISCONF = true}

local is_retrying = ARGV[2] == 'retrying'
if not is_retrying and clock.now > tonumber(ARGV[2]) then return {clock.now} end

local stored = redis.call('GET', keys.format) or ARGV[1]
if stored ~= ARGV[1] then return redis.error_reply('FORMAT ' .. stored) end

-- Redis's own errors name no line, and its Lua has no `debug`. But `error` can name the line of any caller.
local function explain(problem)
  local text = type(problem) == 'table' and problem.err or tostring(problem)
  for level = 3, 12 do
    local place = string.match(select(2, pcall(error, '', level)), 'user_script:%d+')
    if place then text = text .. ' < ' .. place end
  end
  return text
end

local packed
local function run()
  local op = cmsgpack.unpack(packed)
  local reply = require(op[1])[op[2]](unpack(op[3], 1, MOST_PARAMETERS))
  return reply == true and TRUE or cmsgpack.pack(reply or false)
end

local replies, size = {clock.now}, 0
for i = 3, #ARGV do
  packed = ARGV[i]
  local ok, reply = xpcall(run, explain)
  if ok then
    size = size + #reply
  else
    -- A retrying sender repeats the whole batch, which keeps its order. For any other, the reads go on working.
    if is_retrying and UNWRITABLE[string.match(reply, '^%u+')] then return redis.error_reply(reply) end
    require('record').forget_all()
    reply = {err = reply}
  end
  replies[i - 1] = reply
  if size > tables.PAGE or batch.is_spent() then break end
end
batch.close()
return replies
