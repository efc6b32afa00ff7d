-- ARGV[1] is the time after which the sender has given up, or `patient`. Each further argument is an operation.
local is_retrying = ARGV[1] == 'retrying'
if not is_retrying and now > tonumber(ARGV[1]) then return cmsgpack.pack({now = now, late = true}) end

local stored = tonumber(call('GET', key.format)) or FORMAT
if stored > FORMAT then
  return redis.error_reply('FORMAT Redis holds format ' .. stored .. ', from a newer Passoff. Upgrade this one.')
end

local replies, errors = {}, {}
for i = 2, #ARGV do
  local op = cmsgpack.unpack(ARGV[i])
  local ok, reply = pcall(ops[op.op], op)
  if not ok then
    local text = type(reply) == 'table' and reply.err or tostring(reply)
    local is_unwritable = string.match(text, '^OOM') or string.match(text, '^READONLY') or string.match(text, '^MISCONF')
    -- A patient sender repeats the whole batch, which keeps its order. For any other, the reads go on working.
    if is_unwritable and is_retrying then return redis.error_reply(text) end
    errors[#errors + 1], reply = {i - 2, op.op .. ': ' .. text, is_unwritable ~= nil}, false
  end
  replies[i - 1] = reply or false
end

local CHARTED, minute = {started = true, waited = true, finished = true, failed = true}, nil
for fn, counts in pairs(tallies) do
  for what, amount in pairs(counts) do
    call('HINCRBY', key.totals, fn .. ' ' .. what, amount)
    if CHARTED[what] then
      minute = minute or key.minute .. math.floor(now / 60000)
      call('HINCRBY', minute, what, amount)
    end
  end
end
if minute then call('EXPIRE', minute, 7200, 'NX') end

for to, words in pairs(news) do
  local list = {}
  for word in pairs(words) do list[#list + 1] = word end
  call('PUBLISH', to, table.concat(list, ' '))
end
return cmsgpack.pack({now = now, replies = replies, errors = errors})
