-- The counts behind metrics and charts. A batch adds them up, and writes each once.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local M = {}

-- store/statistics.py reads by the same.
local WAIT_BUCKETS = {10, 100, 1000, 10000, 60000, 600000, 3600000}
local CHARTED = {started = true, waited = true, finished = true, failed = true}

local counts_of, counts = batch.memoize(function() return {} end)
local work_of, work = batch.memoize(function() return {} end)

function M.add(fn, what, amount)
  local own = counts_of(fn)
  own[what] = (own[what] or 0) + (amount or 1)
end

-- Takes the stamps at which the jobs were queued.
function M.first_starts(fn, stamps)
  local own, total = counts_of(fn), 0
  for _, stamp in ipairs(stamps) do
    local waited, bucket = clock.now - clock.parse(stamp) / 1000, 1
    while WAIT_BUCKETS[bucket] and waited > WAIT_BUCKETS[bucket] do bucket = bucket + 1 end
    bucket = WAIT_BUCKETS[bucket] or 'wait:more'
    own[bucket], total = (own[bucket] or 0) + 1, total + waited
  end
  M.add(fn, 'started', #stamps)
  M.add(fn, 'waited', math.max(math.floor(total), 0))
end

-- For RQ's record of the worker.
function M.jobs_done(worker, counter, count, milliseconds)
  local own = work_of(worker)
  own[counter] = (own[counter] or 0) + count
  own.total_working_time = (own.total_working_time or 0) + count * milliseconds / 1000
end

batch.on_close(function()
  local charted = {}
  for fn, own in pairs(counts) do
    for what, amount in pairs(own) do
      batch.call('HINCRBY', keys.totals, fn .. (type(what) == 'number' and ' wait:' or ' ') .. what, amount)
      if CHARTED[what] then charted[what] = (charted[what] or 0) + amount end
    end
  end
  if next(charted) then
    for _, period in ipairs({{keys.minute, 60000, 7200}, {keys.hour, 3600000, 8 * 86400}}) do
      local key, is_new = period[1] .. math.floor(clock.now / period[2]), false
      for what, amount in pairs(charted) do is_new = batch.call('HINCRBY', key, what, amount) == amount or is_new end
      if is_new then batch.call('EXPIRE', key, period[3], 'NX') end
    end
  end
  for worker, own in pairs(work) do
    if batch.call('EXISTS', keys.worker .. worker) == 1 then
      for counter, amount in pairs(own) do batch.call('HINCRBYFLOAT', keys.worker .. worker, counter, amount) end
    end
  end
end)

return M
