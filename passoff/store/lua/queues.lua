-- RQ's queues and registries. An origin is one RQ queue: one function, queue name and priority, for jobs or for forks.
--
-- Status     Key                  Score
-- queued     rq:queue:ORIGIN      (a list, oldest first)
-- scheduled  rq:scheduled:ORIGIN  when it is due
-- started    rq:wip:ORIGIN        its start in milliseconds, which RQ's cleanup takes for the far future
-- deferred   rq:deferred:ORIGIN   since when it has waited for its forks
-- finished   rq:finished:ORIGIN   when `keep` is over; and likewise failed and canceled
-- skipped    rq:canceled:ORIGIN   when `keep` is over, in milliseconds, which keeps them apart from the canceled
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')
local tables = require('tables')

local call = batch.call
local M = {}

M.IGNORABLE = 10
-- Scores in seconds are below this, and scores in milliseconds above it.
M.MILLISECONDS = 1e11

-- Reads a name as model/origins.py writes it. Any other is a queue that no function has.
M.origin = batch.memoize(function(name)
  local rest, forks = string.gsub(name, '%.forks$', '')
  local fn, queue, priority = string.match(rest, '^([%w_-]+)@([%w_-]+)(.*)$')
  if not fn then fn, priority = string.match(rest, '^([%w_-]+)(.*)$') end
  local level = priority == '' and 5 or priority == '.ignorable' and M.IGNORABLE
    or tonumber(string.match(priority or '', '^%.p(%d)$'))
  if not level then fn, queue, level, forks = '', name, 5, 0 end
  local canceled = keys.registry .. 'canceled:' .. name
  return {
    name = name, fn = fn, queue = queue or fn, level = level, forks = forks == 1,
    queued = keys.queue .. name,
    scheduled = keys.registry .. 'scheduled:' .. name,
    started = keys.registry .. 'wip:' .. name,
    deferred = keys.registry .. 'deferred:' .. name,
    finished = keys.registry .. 'finished:' .. name,
    failed = keys.registry .. 'failed:' .. name,
    canceled = canceled,
    skipped = canceled,
  }
end)

function M.origin_of_key(key)
  return M.origin(string.sub(key, #keys.queue + 1))
end

local function members(key)
  local origins = call('SMEMBERS', key)
  for i, name in ipairs(origins) do origins[i] = M.origin(name) end
  return origins
end

local by_function, by_queue
M.of_function, by_function = batch.memoize(function(fn) return members(keys.origins_of_function .. fn) end)
M.of_queue, by_queue = batch.memoize(function(queue) return members(keys.origins_of_queue .. queue) end)

function M.register(origin)
  if origin.is_registered then return end
  call('SADD', keys.queues, origin.queued)
  if call('SADD', keys.origins, origin.queued) == 1 then
    call('SADD', keys.origins_of_function .. origin.fn, origin.name)
    call('SADD', keys.origins_of_queue .. origin.queue, origin.name)
    by_function[origin.fn], by_queue[origin.queue] = nil, nil
  end
  origin.is_registered = true
end

function M.unregister(origin)
  call('SREM', keys.origins, origin.queued)
  call('SREM', keys.origins_of_function .. origin.fn, origin.name)
  call('SREM', keys.origins_of_queue .. origin.queue, origin.name)
  origin.is_registered, by_function[origin.fn], by_queue[origin.queue] = nil, nil, nil
end

local inboxes = batch.memoize(function() return call('HVALS', keys.inboxes) end)

-- Passoff leaves alone any RQ queue that is not named for one of its functions or for a function's `queue`.
function M.is_ours(origin)
  return call('SISMEMBER', keys.origins, origin.queued) == 1 or call('HEXISTS', keys.catalog, origin.fn) == 1
    or tables.contains(inboxes(true), origin.fn)
end

local is_suspended = batch.memoize(function() return call('EXISTS', keys.suspended) == 1 end)

M.is_paused = batch.memoize(function(queue)
  return is_suspended(true) or call('SISMEMBER', keys.paused, queue) == 1
end)

function M.count(origin, status)
  if status == 'queued' then return call('LLEN', origin.queued) end
  if status == 'skipped' then return call('ZCOUNT', origin.skipped, M.MILLISECONDS, '+inf') end
  if status == 'canceled' then return call('ZCOUNT', origin.canceled, '-inf', M.MILLISECONDS) end
  return call('ZCARD', origin[status])
end

-- A job that waits for its forks is running, and so is one whose code has yet to stop.
function M.running(fn)
  local count = call('SCARD', keys.lingering .. fn)
  for _, origin in ipairs(M.of_function(fn)) do
    if not origin.forks then count = count + call('ZCARD', origin.started) + call('ZCARD', origin.deferred) end
  end
  return count
end

-- When the origin's next scheduled job is due, if it has one.
function M.next_due(origin)
  local score = call('ZRANGE', origin.scheduled, 0, 0, 'WITHSCORES')[2]
  return score and clock.milliseconds(tonumber(score))
end

function M.remove(origin, id)
  if call('LPOS', origin.queued, id, 'MAXLEN', 1000) then return call('LREM', origin.queued, 1, id) end
  -- A job that is not near the front is most often near the back.
  batch.spend(call('LLEN', origin.queued) / 100)
  call('LREM', origin.queued, -1, id)
end

function M.holds(origin, id)
  local index = call('LPOS', origin.queued, id)
  batch.spend((index or call('LLEN', origin.queued)) / 100)
  return index ~= false
end

function M.enqueued_at(origin, index)
  local id = call('LINDEX', origin.queued, index)
  return id and (call('HGET', keys.job .. id, 'enqueued_at') or ''), id
end

-- How many of the origin's queued jobs were enqueued before this stamp.
function M.count_before(origin, stamp)
  local low, high = 0, call('LLEN', origin.queued)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if M.enqueued_at(origin, middle) < stamp then low = middle + 1 else high = middle end
  end
  return low
end

return M
