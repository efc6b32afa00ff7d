-- Reads a job whole, as the history keeps it, and puts one back. store/snapshots.py declares a Snapshot.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local jobs = require('jobs')
local keys = require('keys')
local tables = require('tables')

local call = batch.call
local M = {}

local PARTS = {'steps', 'log', 'items'}
local FEW, STAGED_FOR = 16, 60000

-- The cursor is '0' at the start, and again at the end.
function M.page(uid, part, cursor)
  local key, flat, size = keys[part] .. uid, {}, 0
  repeat
    local page
    if part == 'log' then
      page = call('LRANGE', key, cursor, cursor + FEW - 1)
      cursor = #page == FEW and tostring(cursor + FEW) or '0'
    else
      cursor, page = unpack(call('HSCAN', key, cursor, 'COUNT', FEW))
    end
    for _, text in ipairs(page) do flat[#flat + 1] = text end
    size = size + tables.size(page)
    batch.spend(#page / 4)
  until cursor == '0' or size > tables.PAGE or batch.is_spent()
  return {flat = flat, cursor = cursor, size = size}
end

local function head_of(job)
  local fields, results = call('HGETALL', job.key), call('XRANGE', keys.results .. job.id, '-', '+')
  local size = tables.size(fields)
  for _, entry in ipairs(results) do size = size + tables.size(entry[2]) end
  batch.spend(8)
  return {id = job.id, uid = job.uid, fields = fields, results = results, size = size}
end

local function add_attachments(found, job)
  for _, part in ipairs(PARTS) do
    -- Only a retry reads a map's items again.
    local state = job.state
    if part ~= 'items' or state.round and state.status ~= 'finished' or state.pieces or state.has_signals then
      local page = M.page(job.uid, part, '0')
      if page.cursor ~= '0' or #page.flat > 0 then found[part], found.size = page, found.size + page.size end
    end
  end
  for digest, post in pairs(attachments.own_repeats(job.uid, job.id)) do
    found.repeats = found.repeats or {}
    found.repeats[#found.repeats + 1] = {digest, post, call('PEXPIRETIME', keys.repeats .. digest)}
  end
  found.has_files = call('ZSCORE', keys.files, job.uid) ~= false
end

-- For as many of the ids as one reply has room for.
function M.read(ids, whole)
  local all, size = {}, 0
  for i, id in ipairs(ids) do
    local job, missing = jobs.asked_for(id)
    local found = job and head_of(job)
    if found and whole and job.state.attached then add_attachments(found, job) end
    all[i], size = found or missing or false, size + (found and found.size or 0)
    if size > tables.PAGE or batch.is_spent() then break end
  end
  return all
end

function M.stage(token, part, first, flat)
  local key = keys.staged .. token .. ':' .. part
  if part ~= 'log' then
    call('HSET', key, unpack(flat))
  elseif call('LLEN', key) == first then
    call('RPUSH', key, unpack(flat))
  end
  for _, each in ipairs(PARTS) do call('PEXPIRE', keys.staged .. token .. ':' .. each, STAGED_FOR) end
  batch.spend(#flat / 4)
end

function M.check_room()
  local room = require('room')
  return room.is_past(room.FOR_POSTS) and {refused = 'memory'} or clock.now
end

local function is_staged(token, lengths)
  for _, part in ipairs(PARTS) do
    local length = call(part == 'log' and 'LLEN' or 'HLEN', keys.staged .. token .. ':' .. part)
    if length ~= lengths[part] then return false end
  end
  return true
end

-- `as_of` is a time since which the history has been seen to have this copy. Returns false if that is too long ago.
function M.restore(head, token, lengths, repeats, as_of)
  local id, uid, dropped = head.id, head.uid, tonumber(call('HGET', keys.history, 'dropped')) or 0
  if call('EXISTS', keys.job .. id) == 1 or not copies.may_have_left(id) or head.over <= clock.now then
    return call('UNLINK', keys.staged .. token .. ':steps', keys.staged .. token .. ':log',
      keys.staged .. token .. ':items') >= 0
  end
  if not copies.is_fresh(as_of) or as_of <= dropped and dropped <= clock.now then return false end
  if not is_staged(token, lengths) then return false end
  call('HSET', keys.job .. id, unpack(head.fields))
  for _, entry in ipairs(head.results) do call('XADD', keys.results .. id, entry[1], unpack(entry[2])) end
  for _, part in ipairs(PARTS) do
    if lengths[part] > 0 then
      call('RENAME', keys.staged .. token .. ':' .. part, keys[part] .. uid)
      call('PERSIST', keys[part] .. uid)
    end
  end
  for _, each in ipairs(repeats) do
    local digest, post, over = unpack(each)
    if call('SET', keys.repeats .. digest, post, 'NX') and over > 0 then
      call('PEXPIREAT', keys.repeats .. digest, over)
    end
  end
  if head.has_files then call('ZADD', keys.files, '+inf', uid) end
  local job = require('record').load(id)
  require('queues').register(job.origin)
  require('lifecycle').file_ended(job)
  call('ZADD', keys.copied, clock.now, id)
  return true
end

return M
