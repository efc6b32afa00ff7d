-- What a job has outside RQ's keys: steps, log, items, repeat keys and files.
--
-- RQ's tools know nothing of these, so such a job is listed in `attached`. Maintenance deletes it with its attachments
-- when `keep` is over, and clears up after one that was deleted in any other way. A job with none simply expires.
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local keys = require('keys')
local record = require('record')

local call, defer = batch.call, batch.defer
local M = {}

local MOST_LOG_LINES = 2000

function M.entry(job)
  return job.uid == job.id and job.id or job.uid .. ' ' .. job.id
end

-- Returns the uid and the id.
function M.parse(entry)
  local uid, id = string.match(entry, '^(%S+) (%S+)$')
  return uid or entry, id or entry
end

-- The uid under which the job's steps and log are kept.
function M.records_of(job)
  return job.config.closes and job.config.closes.uid or job.uid
end

-- Call before writing an attachment, and save the job afterwards.
function M.attach(job)
  if job.state.attached then return end
  job.state.attached = true
  defer('ZADD', keys.attached, '+inf', M.entry(job))
end

function M.own_files(job)
  M.attach(job)
  defer('ZADD', keys.files, '+inf', job.uid)
end

-- For an attempt that may have written a file after its job was deleted and cleared away.
function M.abandon_files(id, uid)
  local job = record.load(id)
  if not job or job.uid ~= uid then call('ZADD', keys.files, 'NX', clock.now, uid) end
end

-- Adds a line to the job's log. The note that ends an attempt says when the attempt `began`.
function M.note(job, text, began)
  if job.config.closes then
    local owner = require('closing').owner_of(job)
    return owner and M.note(owner, text)
  end
  M.attach(job)
  local line = {at = clock.now / 1000, attempt = job.state.attempt, level = 'EVENT', text = text}
  line.began = began and began / 1000
  local length = call('RPUSH', keys.log .. job.uid, cjson.encode(line))
  if record.ENDED[job.state.status] and not job.origin.forks then copies.changed({job.id}) end
  if length > MOST_LOG_LINES then call('LTRIM', keys.log .. job.uid, -MOST_LOG_LINES, -1) end
end

-- `kind` is `repeats`, for the digests of the repeat keys that were made for this job, `callbacks` or `addresses`.
function M.listed(uid, kind)
  local names = {}
  for name in string.gmatch(call('HGET', keys.steps .. uid, kind) or '', '%S+') do names[#names + 1] = name end
  return names
end

-- The job's posts by digest, but for any repeat key that a later job has taken over.
function M.own_repeats(uid, id)
  local posts = {}
  for _, digest in ipairs(M.listed(uid, 'repeats')) do
    local post = call('GET', keys.repeats .. digest)
    if post and cjson.decode(post).ids[1] == id then posts[digest] = post end
  end
  return posts
end

-- Leaves the files alone. Returns the repeat keys that went.
function M.unlink(entry)
  local uid, id = M.parse(entry)
  local posts = M.own_repeats(uid, id)
  defer('ZREM', keys.attached, entry)
  for digest in pairs(posts) do call('DEL', keys.repeats .. digest) end
  for _, token in ipairs(M.listed(uid, 'addresses')) do call('DEL', keys.signal .. token) end
  batch.flush()
  call('UNLINK', keys.steps .. uid, keys.log .. uid, keys.items .. uid, keys.map .. uid, keys.later .. uid)
  return posts
end

function M.delete(entry)
  local uid, id = M.parse(entry)
  local caller, children = unpack(call('HMGET', keys.steps .. uid, 'caller', 'children'))
  for child in string.gmatch(children or '', '%S+') do require('signals').cancel_child(child) end
  if caller then require('signals').child_gone(id, caller) end
  M.unlink(entry)
  call('ZADD', keys.files, 'XX', clock.now, uid)
  for _, key in ipairs({keys.stale, keys.closing, keys.secrets}) do defer('ZREM', key, entry) end
  if copies.history_id() and call('ZSCORE', keys.copied, id) then copies.changed({id}) end
end

return M
