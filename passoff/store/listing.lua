-- Lists jobs by merging RQ's lists and registries, and reads one job in full. Nothing here writes.
local batch = require('batch')
local clock = require('clock')
local facts = require('facts')
local keys = require('keys')
local queues = require('queues')
local record = require('record')
local tables = require('tables')

local call = batch.call
local M = {}

local MOST_STEPS = 1000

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

function M.detail(id, uid)
  local worker = call('HGET', keys.job .. id, 'worker_name')
  local steps, size, cursor = {}, 0, '0'
  repeat
    local page = call('HSCAN', keys.steps .. uid, cursor, 'MATCH', 'step:*', 'COUNT', 100)
    for field, step in pairs(tables.as_map(page[2])) do
      local head = string.sub(step, 1, string.find(step, '\n', 1, true) - 1)
      steps[#steps + 1], size = {string.sub(field, 6), head}, size + #field + #head
    end
    cursor = page[1]
    batch.spend(50)
  until cursor == '0' or #steps >= MOST_STEPS or size > tables.PAGE or #steps > 0 and batch.is_spent()
  return {worker = worker, steps = steps, more = cursor ~= '0'}
end

function M.call(id)
  return call('HGET', keys.job .. id, 'data')
end

function M.log(uid, first)
  local lines, size = {}, 0
  repeat
    local page = call('LRANGE', keys.log .. uid, first + #lines, first + #lines + 19)
    for _, line in ipairs(page) do lines[#lines + 1] = line end
    size = size + tables.size(page)
  until #page == 0 or size > tables.PAGE
  return lines
end

function M.traceback(id)
  return facts.latest_result({id = id}).exc_string
end

return M
