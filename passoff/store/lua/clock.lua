-- The batch's instant, and times as RQ writes them. Redis's Lua has no calendar.
local batch = require('batch')

local M = {}

local time = redis.call('TIME')
local second, micros = tonumber(time[1]), tonumber(time[2])

M.now = second * 1000 + math.floor(micros / 1000)
M.exactly = second * 1000 + micros / 1000

-- Days from 1970 to the first of a month. Counting from March puts the leap day last.
local function days_until(year, month)
  if month <= 2 then year, month = year - 1, month + 12 end
  local leap_days = math.floor(year / 4) - math.floor(year / 100) + math.floor(year / 400)
  return 365 * year + leap_days + math.floor((153 * (month - 3) + 2) / 5) - 719468
end

local whole_second = batch.memoize(function(seconds)
  local day, rest = math.floor(seconds / 86400), seconds % 86400
  local year, month = 1970 + math.floor(day / 366), 1
  while days_until(year + 1, 1) <= day do year = year + 1 end
  while month < 12 and days_until(year, month + 1) <= day do month = month + 1 end
  return string.format('%d-%02d-%02dT%02d:%02d:%02d.', year, month, day - days_until(year, month) + 1,
    math.floor(rest / 3600), math.floor(rest / 60) % 60, rest % 60)
end)

-- Stamps sort as text.
function M.format(microseconds)
  return whole_second(math.floor(microseconds / 1e6)) .. string.format('%06dZ', microseconds % 1e6)
end

local parse_second = batch.memoize(function(text)
  local year, month, day, hour, minute, seconds = string.match(text, '^(%d+)-(%d+)-(%d+)T(%d+):(%d+):(%d+)$')
  if not year then return 0 end
  return (((days_until(tonumber(year), tonumber(month)) + day - 1) * 24 + hour) * 60 + minute) * 60 + seconds
end)

-- In microseconds, or 0 for what is no stamp.
function M.parse(text)
  return text and parse_second(string.sub(text, 1, 19)) * 1e6 + (tonumber(string.sub(text, 21, 26)) or 0) or 0
end

local stamp
function M.stamp()
  stamp = stamp or M.format(second * 1e6 + micros)
  return stamp
end

-- A microsecond later each time, so that the jobs of one batch have an order.
function M.next_stamp()
  micros = micros + 1
  return M.format(second * 1e6 + micros)
end

-- Milliseconds as one of RQ's scores.
M.seconds = batch.memoize(function(milliseconds)
  return string.format('%.3f', milliseconds / 1000)
end)

function M.milliseconds(score)
  return math.floor(score * 1000 + 0.5)
end

-- The members of one of Passoff's sorted sets whose time has come.
function M.ripe(key, most)
  return batch.call('ZRANGEBYSCORE', key, '-inf', M.now, 'LIMIT', 0, most)
end

return M
