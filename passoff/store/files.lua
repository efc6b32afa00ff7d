-- Files are kept outside Redis. A uid is in `files` for as long as it may have any: at +inf while a job owns them.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local call, now = batch.call, clock.now
local M = {}

local DAY, MOST_DUE = 86400 * 1000, 100

function M.expect(uids)
  for _, uid in ipairs(uids) do call('ZADD', keys.files, 'GT', now + DAY, uid) end
end

function M.postpone(uids, wait)
  for _, uid in ipairs(uids) do call('ZADD', keys.files, 'XX', now + wait, uid) end
end

function M.discard(uids)
  for _, uid in ipairs(uids) do
    if call('ZSCORE', keys.files, uid) ~= 'inf' then M.postpone({uid}, 0) end
  end
end

function M.due()
  local uids = {}
  for _, uid in ipairs(clock.ripe(keys.files, MOST_DUE)) do
    if call('EXISTS', keys.pinned .. uid) == 1 then M.postpone({uid}, 5000) else uids[#uids + 1] = uid end
  end
  return uids
end

function M.deleted(uid)
  call('ZREM', keys.files, uid)
end

-- The installation's store can change only while it holds nothing and no process vouches for it.
function M.identify(known, offered, patience)
  local id, seen = unpack(call('HMGET', keys.files_store, 'id', 'seen'))
  local is_free = not id or math.abs(now - seen) > patience and call('EXISTS', keys.files) == 0
  if id == known or is_free and offered then
    id, is_free = id == known and id or offered, false
    -- Not if Redis is full, since reading goes on then.
    redis.pcall('HSET', keys.files_store, 'id', id, 'seen', now)
    redis.pcall('SET', keys.format, ARGV[1], 'NX')
  end
  return {id = id, is_free = is_free}
end

return M
