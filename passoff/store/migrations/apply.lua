-- Runs a migration's commands, if their sender is the process that is migrating.
-- ARGV: the sender's token, the format that it migrates to, whether it may take over, and the groups of commands.
-- A group with a key is left out if that key has expired since it was read.
local OWNER, HEARTBEAT = 'passoff:migration:owner', 'passoff:migration:heartbeat'

-- A full Redis refuses only a script's first write, and never a deletion. Migrating is what frees it.
redis.call('DEL', 'passoff:migration:nothing')

if tonumber(redis.call('GET', 'passoff:format') or ARGV[2]) >= tonumber(ARGV[2]) then return 0 end
if redis.call('GET', OWNER) ~= ARGV[1] and (ARGV[3] ~= '1' or redis.call('EXISTS', HEARTBEAT) == 1) then return 0 end
redis.call('SET', OWNER, ARGV[1])
redis.call('SET', HEARTBEAT, '', 'EX', 10)

for _, group in ipairs(cmsgpack.unpack(ARGV[4])) do
  if not group[1] or redis.call('EXISTS', group[1]) == 1 then
    for _, command in ipairs(group[2]) do redis.call(unpack(command)) end
  end
end
return 1
