-- Cron. Everyone may work out the tick after this one, and the first to move the time on makes the job.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local call = batch.call
local M = {}

local MOST_TICKS = 200

function M.due_ticks()
  local ticks = {}
  for i, fn in ipairs(clock.ripe(keys.cron, MOST_TICKS)) do ticks[i] = {fn, tonumber(call('ZSCORE', keys.cron, fn))} end
  return ticks
end

function M.tick(fn, at, following, new_job, starts)
  if tonumber(call('ZSCORE', keys.cron, fn)) ~= at then return end
  call('ZADD', keys.cron, following, fn)
  local last = require('jobs').find(call('HGET', keys.clock, 'cron:' .. fn) or '')
  if last and last.state.status == 'queued' and last.state.attempt == 0 then
    local lifecycle = require('lifecycle')
    lifecycle.skip(last, lifecycle.error_of('This job was skipped. It had not started by the next tick.'))
  end
  call('HSET', keys.clock, 'cron:' .. fn, starts[1].id)
  require('posting').accept(new_job, starts, math.huge)
end

return M
