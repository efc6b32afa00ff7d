-- What every operation shares. One run of the script is one batch of operations, at one instant.
local call = redis.call
local ops = {}

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Words to publish when the batch is done, by channel.
local news = {}
local function announce(to, word)
  news[to] = news[to] or {}
  news[to][word] = true
end

-- Counts to add to the statistics when the batch is done, by function.
local tallies = {}
local function tally(fn, what, amount)
  tallies[fn] = tallies[fn] or {}
  tallies[fn][what] = (tallies[fn][what] or 0) + (amount or 1)
end

local WAIT_BUCKETS = {10, 100, 1000, 10000, 60000, 600000, 3600000}
local function tally_start(fn, waited)
  tally(fn, 'started')
  tally(fn, 'waited', waited)
  for _, bound in ipairs(WAIT_BUCKETS) do
    if waited <= bound then return tally(fn, 'wait:' .. bound) end
  end
  tally(fn, 'wait:more')
end

local remembered = {}
local function once(name, compute)
  if remembered[name] == nil then remembered[name] = compute() end
  return remembered[name]
end

-- Now, as RQ writes times. Redis's Lua has no calendar.
local function stamp()
  return once('stamp', function()
    local day, second, year = math.floor(time[1] / 86400), time[1] % 86400, 1970
    local function leap() return (year % 4 == 0 and year % 100 ~= 0 or year % 400 == 0) and 1 or 0 end
    local cycles = math.min(math.floor(day / 1461), 32)
    year, day = year + 4 * cycles, day - 1461 * cycles
    while day >= 365 + leap() do day, year = day - 365 - leap(), year + 1 end
    for month, length in ipairs({31, 28 + leap(), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}) do
      if day < length then
        return string.format('%d-%02d-%02dT%02d:%02d:%02d.%06dZ',
          year, month, day + 1, math.floor(second / 3600), math.floor(second / 60) % 60, second % 60, time[2])
      end
      day = day - length
    end
  end)
end

local function as_map(flat)
  local map = {}
  for i = 1, #flat, 2 do map[flat[i]] = flat[i + 1] end
  return map
end

local function as_flat(map)
  local flat = {}
  for name, value in pairs(map) do
    flat[#flat + 1] = name
    flat[#flat + 1] = value
  end
  return flat
end

local function contains(list, wanted)
  for _, value in ipairs(list) do
    if value == wanted then return true end
  end
  return false
end

-- The members of a sorted set whose time has come. Bounded, so that no batch keeps Redis busy for long.
local function ripe(zset)
  return call('ZRANGEBYSCORE', zset, '-inf', now, 'LIMIT', 0, 1000)
end
