-- Lists jobs by merging RQ's lists and registries, and looks through them for a search.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')
local queues = require('queues')
local record = require('record')

local call = batch.call
local M = {}

local SLICE = 500

-- A source is one list or registry: its `count`, and `at(index)`, which gives a time in microseconds and an id.
-- The latest is at index 0. Scheduled jobs have negative times, so they come last, in the order in which they are due.
local function from_list(origin)
  local count = call('LLEN', origin.queued)
  return {count = count, at = function(index)
    local stamp, id = queues.enqueued_at(origin, count - 1 - index)
    return clock.parse(stamp), id
  end}
end

local function from_schedule(origin)
  return {count = call('ZCARD', origin.scheduled), at = function(index)
    local id, score = unpack(call('ZRANGE', origin.scheduled, index, index, 'WITHSCORES'))
    return -1000 * clock.milliseconds(tonumber(score)), id
  end}
end

local function from_registry(origin, status)
  local key, count = origin[status], queues.count(origin, status)
  if count == 0 then return {count = 0} end
  local first = status == 'canceled' and queues.count(origin, 'skipped') or 0
  -- An ended job is scored by when its `keep` is over. The latest job's `keep` stands for all.
  local latest = record.ENDED[status] and record.load(call('ZREVRANGE', key, first, first)[1])
  local keep = latest and record.keep(latest) or 0
  return {count = count, at = function(index)
    local member, score = unpack(call('ZREVRANGE', key, first + index, first + index, 'WITHSCORES'))
    score = math.min(tonumber(score), 1e14)
    return 1000 * ((score > queues.MILLISECONDS and score or clock.milliseconds(score)) - keep), member
  end}
end

local function comes_before(time, id, other_time, other_id)
  if time ~= other_time then return time > other_time end
  if time < 0 then return id < other_id end
  return id > other_id
end

local function seek(source, index)
  source.index, source.time = index, nil
  if index < source.count then source.time, source.id = source.at(index) end
end

local function first_after(source, time, id)
  local low, high = 0, source.count
  while low < high do
    local middle = math.floor((low + high) / 2)
    local own_time, own_id = source.at(middle)
    if comes_before(time, id, own_time, own_id) then high = middle else low = middle + 1 end
  end
  return low
end

-- A page goes on from the time and id at which the last one ended, so new jobs do not shift it.
function M.page(origins, statuses, after, count)
  local sources, total = {}, 0
  for _, name in ipairs(origins) do
    local origin = queues.origin(name)
    for _, status in ipairs(statuses) do
      local open = status == 'queued' and from_list or status == 'scheduled' and from_schedule or from_registry
      local source = open(origin, status)
      seek(source, after and first_after(source, after[1], after[2]) or 0)
      if source.time then sources[#sources + 1] = source end
      total = total + source.count
    end
  end
  local found = {}
  while #found < count do
    local best
    for _, source in ipairs(sources) do
      if source.time and (not best or comes_before(source.time, source.id, best.time, best.id)) then best = source end
    end
    if not best then break end
    found[#found + 1] = {best.time, best.id}
    seek(best, best.index + 1)
  end
  return {total = total, found = found}
end

-- Rules out an unfinished job that plainly lacks one of the words, which are in lower case and need no escape.
local function may_match(id, words, owner)
  local data, own, config = unpack(call('HMGET', keys.job .. id, 'data', 'passoff:owner', 'passoff'))
  if not data or owner and own ~= owner then return false end
  local is_plain = string.sub(data, 1, 1) == '[' and not string.find(config or '', '"form"', 1, true)
  local text = is_plain and string.lower(table.concat({id, own or '', data}, ' '))
  for _, word in ipairs(text and words or {}) do
    if not string.find(text, word, 1, true) then return string.find(text, '[\\\128-\255]') ~= nil end
  end
  return true
end

-- The ids in one slice of a list or registry. A list is read from its end, so that claims do not shift it.
function M.candidates(origin_name, status, cursor, words, owner)
  local key, members, ids = queues.origin(origin_name)[status], {}, {}
  if status == 'queued' then
    members = call('LRANGE', key, -cursor - SLICE, -cursor - 1)
    cursor = #members == SLICE and tostring(cursor + SLICE) or '0'
  else
    local page = call('ZSCAN', key, cursor, 'COUNT', SLICE)
    for i = 1, #page[2], 2 do members[#members + 1] = page[2][i] end
    cursor = page[1]
  end
  if record.ENDED[status] then words = {} end
  for _, member in ipairs(members) do
    local id = string.match(member, '^[^:]*')
    if #words == 0 and not owner or may_match(id, words, owner) then ids[#ids + 1] = id end
  end
  batch.spend(#members / 2)
  return {ids = ids, cursor = cursor}
end

return M
