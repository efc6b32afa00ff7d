-- Reads what lua/tally.lua counts.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local M = {}

function M.read(count)
  local minutes, last = {}, math.floor(clock.now / 60000)
  for minute = last - count + 1, last do
    minutes[#minutes + 1] = {minute * 60, batch.call('HGETALL', keys.minute .. minute)}
  end
  return {totals = batch.call('HGETALL', keys.totals), minutes = minutes}
end

return M
