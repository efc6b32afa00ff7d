-- Reads what lua/tally.lua counts, and counts the posts that were refused for room.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local M = {}

function M.totals()
  return batch.call('HGETALL', keys.totals)
end

function M.periods(seconds, count)
  local periods, last = {}, math.floor(clock.now / 1000 / seconds)
  local prefix = seconds == 60 and keys.minute or keys.hour
  for number = last - count + 1, last do
    periods[#periods + 1] = {number * seconds, batch.call('HGETALL', prefix .. number)}
  end
  return periods
end

function M.note_refusals(reason, count)
  batch.override_full()
  batch.call('HINCRBY', keys.totals, '* ' .. reason, count)
  batch.call('HSET', keys.clock, 'refused:' .. reason, clock.now)
end

return M
