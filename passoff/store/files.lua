-- Files are kept outside Redis. A uid is in `files` for as long as it may have any: at +inf while a job owns them.
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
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
  return {uids = uids, has_left = #uids > 0 and copies.has_left()}
end

function M.unowned(uids)
  local found = {}
  for _, uid in ipairs(uids) do
    if (call('ZSCORE', keys.files, uid) or 'inf') ~= 'inf' then found[#found + 1] = uid end
  end
  return found
end

function M.deleted(uid)
  call('ZREM', keys.secrets, uid)
  call('ZREM', keys.files, uid)
end

-- A job that is running again, or closing, is listed anew when that is over.
function M.secrets_due()
  local attachments, record, entries = require('attachments'), require('record'), {}
  for _, entry in ipairs(clock.ripe(keys.secrets, MOST_DUE)) do
    local uid, id = attachments.parse(entry)
    local job = require('jobs').find(id)
    if job and job.uid == uid and (job.state.closer or not record.ENDED[job.state.status]) then
      call('ZREM', keys.secrets, entry)
    elseif not (job and job.uid == uid and record.secrets_over(job) > now) then
      entries[#entries + 1] = entry
    end
  end
  return entries
end

function M.secrets_erased(entry)
  call('ZREM', keys.secrets, entry)
end

-- The installation's store can change only while it holds nothing and no process vouches for it.
function M.identify(known, offered, patience)
  local id, seen = unpack(call('HMGET', keys.files_store, 'id', 'seen'))
  local is_free = not id or math.abs(now - seen) > patience and call('EXISTS', keys.files) == 0
    and not copies.has_left()
  if id == known or is_free and offered then
    id, is_free = id == known and id or offered, false
    -- Not if Redis is full, since reading goes on then.
    redis.pcall('HSET', keys.files_store, 'id', id, 'seen', now)
    redis.pcall('SET', keys.format, ARGV[1], 'NX')
  end
  return {id = id, is_free = is_free}
end

return M
