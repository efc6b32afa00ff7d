-- What Redis knows of the history: which database it is, whose turn it is to write there, and which jobs may leave.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')
local room = require('room')

local call, defer, now = batch.call, batch.defer, clock.now
local M = {}

local PATIENCE, TURN = 5000, 5000
local MOST_LEAVING, MOST_AUDITED = 200, 500

local function field(name)
  return tonumber(call('HGET', keys.history, name)) or 0
end

local function write(...)
  batch.override_full()
  call('HSET', keys.history, ...)
end

function M.state()
  return {
    id = copies.history_id(), confirmed = field('confirmed'), has_left = copies.has_left(), now = now,
    behind = call('ZCARD', keys.uncopied),
  }
end

-- The installation's history can change only while it holds nothing of its own and no gateway vouches for it.
function M.identify(own)
  local id = copies.history_id()
  if own and id == own.id then
    write('seen', now)
    -- Redis has been restored from a backup, and lacks the jobs that ended since.
    if own.fence > field('fence') then
      copies.note_left(own.left)
      write('unfiltered', own.left, 'fence', own.fence)
    end
    if own.has_gone_back then write('backfill', now, 'confirmed', 0) end
    return {is_own = true, backfill = field('backfill')}
  end
  if id and (copies.has_left() or math.abs(now - field('seen')) <= PATIENCE) then return {is_own = false} end
  if id or own then batch.override_full() end
  if id then call('HSET', keys.clock, 'history:' .. id, field('fence')) end
  -- While it was not the installation's, it did not hear of deletions.
  local last_fence = own and own.left > 0 and tonumber(call('HGET', keys.clock, 'history:' .. own.id))
  if id or own then call('UNLINK', keys.history, keys.uncopied, keys.copying, keys.copied) end
  copies.forget()
  if last_fence and own.fence <= last_fence then return {is_own = true, is_outdated = true} end
  if own then
    call('HDEL', keys.clock, 'history:' .. own.id)
    write('id', own.id, 'seen', now, 'left', own.left, 'unfiltered', own.left, 'fence', own.fence, 'backfill', now)
  end
  return {is_own = true, backfill = own and now or 0}
end

function M.origins()
  return require('overview').own_origins()
end

-- Lists the jobs of one registry for copying, a slice at a time.
function M.backfill(origin_name, status, cursor)
  local origin = queues.origin(origin_name)
  local page, ids = call('ZSCAN', origin[status], cursor, 'COUNT', MOST_AUDITED), {}
  for i = 1, #page[2], 2 do ids[#ids + 1] = page[2][i] end
  batch.override_full()
  if #ids > 0 then copies.changed(ids) end
  return page[1]
end

function M.backfilled(began)
  if field('backfill') == began then call('HDEL', keys.history, 'backfill') end
end

-- One gateway at a time has the turn, and each turn a higher fence. The database refuses a lower one than it has seen.
function M.take(history_id, holder, known_fence, most)
  local other = call('HGET', keys.history, 'holder')
  if copies.history_id() ~= history_id then return false end
  if other and other ~= holder and math.abs(now - field('held')) < TURN then return false end
  local wanted = most - call('SCARD', keys.copying)
  if wanted > 0 and call('ZCARD', keys.uncopied) > 0 then
    local popped = call('ZPOPMIN', keys.uncopied, wanted)
    for i = 1, #popped, 2 do defer('SADD', keys.copying, popped[i]) end
  end
  local ids, fence = call('SMEMBERS', keys.copying), math.max(field('fence'), known_fence) + 1
  if #ids > 0 then write('holder', holder, 'held', now, 'fence', fence) end
  batch.spend(#ids)
  return {ids = ids, fence = fence, confirmed = field('confirmed')}
end

function M.hold(fence)
  if field('fence') == fence then write('held', now) end
end

function M.give_up(fence)
  if field('fence') == fence then call('HDEL', keys.history, 'holder') end
end

function M.confirm(fence, copied, dropped, put_off)
  if field('fence') ~= fence then return false end
  call('HDEL', keys.history, 'holder')
  write('confirmed', fence)
  for _, ids in ipairs({copied, dropped, put_off}) do
    if #ids > 0 then batch.defer_all('SREM', keys.copying, nil, ids, '') end
  end
  if #put_off > 0 then copies.changed(put_off) end
  if #copied > 0 then batch.defer_all('ZADD', keys.copied, now, copied, '') end
  if #dropped > 0 then
    batch.defer_all('ZREM', keys.copied, nil, dropped, '')
    write('dropped', now)
  end
  batch.spend(#copied + #dropped)
  return true
end

-- For the jobs whose `keep` the history found to be over at `as_of`. Their copies follow what Redis has, or has not.
function M.expire(ids, as_of)
  if not copies.is_fresh(as_of) then return end
  batch.override_full()
  copies.changed(ids)
end

-- For jobs whose copies are about to be dropped, each as its id and uid.
function M.release_files(owners)
  batch.override_full()
  for _, owner in ipairs(owners) do
    local job = record.load(owner[1])
    if not (job and job.uid == owner[2]) then call('ZADD', keys.files, now, owner[2]) end
  end
end

-- Goes round the copied jobs, a slice at a time, for those that have expired or that RQ's tools have deleted.
function M.audit()
  local cursor = call('HGET', keys.history, 'audit') or '0'
  local page, hashes, gone = call('ZSCAN', keys.copied, cursor, 'COUNT', MOST_AUDITED), {}, {}
  for i = 1, #page[2], 2 do hashes[#hashes + 1] = keys.job .. page[2][i] end
  if page[1] ~= cursor then write('audit', page[1]) end
  if #hashes == 0 or call('EXISTS', unpack(hashes)) == #hashes then return end
  for i, hash in ipairs(hashes) do
    if call('EXISTS', hash) == 0 then gone[#gone + 1] = page[2][2 * i - 1] end
  end
  batch.override_full()
  copies.changed(gone)
end

local function must_stay(job)
  local state, config = job.state, job.config
  return state.closer or state.problem or config.unread
    or call('SISMEMBER', keys.lingering .. job.origin.fn, job.id) == 1
    or config.callback and #require('callbacks').pending(job) > 0
end

local function leave(job, digests)
  lifecycle.vacate(job)
  record.delete(job)
  if not job.state.attached then return end
  for digest in pairs(attachments.unlink(attachments.entry(job))) do digests[#digests + 1] = digest end
  defer('ZREM', keys.files, job.uid)
end

-- While Redis needs the room, the jobs that were copied first leave it. Returns whether there may be more to do.
function M.evict(history_id)
  if copies.history_id() ~= history_id or field('backfill') > 0 then return false end
  if room.memory().used < room.FOR_COPIED * room.size() then return false end
  local ids = call('ZRANGEBYSCORE', keys.copied, '-inf', now - copies.SETTLING, 'LIMIT', 0, MOST_LEAVING)
  local digests, last_over = {}, 0
  for i, id in ipairs(ids) do
    if i > 1 and batch.is_spent() then break end
    defer('ZREM', keys.copied, id)
    local job = jobs.find(id)
    local over = job and record.ENDED[job.state.status] and job.state.since + record.keep(job) or 0
    if over <= now or copies.is_pending(id) then
      copies.changed({id})
    elseif must_stay(job) then
      call('ZADD', keys.copied, now, id)
    else
      leave(job, digests)
      last_over = math.max(last_over, over)
    end
  end
  copies.note_left(last_over)
  if #digests > 0 then copies.add_left_keys(digests, last_over, room.size()) end
  return #ids > 0
end

function M.are_pending(ids)
  for _, id in ipairs(ids) do
    if copies.is_pending(id) then return true end
  end
  return false
end

return M
