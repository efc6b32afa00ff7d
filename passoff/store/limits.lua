-- `limit(...)`: a sorted set of tokens, of which the first `at_once` may run, and the time at which the next may start.
local batch = require('batch')
local clock = require('clock')
local jobs = require('jobs')
local keys = require('keys')
local record = require('record')
local shares = require('shares')

local call = batch.call
local M = {}

function M.enter(id, execution, name, token, gap)
  local job = jobs.held(id, execution)
  if not job then return false end
  local at_once, tokens = shares.at_once(token), keys.limit .. name
  if at_once > 0 then
    if call('SADD', keys.shares .. id .. ':' .. execution, token .. ' ' .. name) == 1 then
      call('ZADD', tokens, call('HINCRBY', keys.clock, 'ticket', 1), token)
      job.state.shares = true
      record.save(job)
    end
    if call('ZRANK', tokens, token) >= at_once then return {} end
  end
  if not gap then return {wait = 0} end
  local start = math.max(clock.exactly, tonumber(call('GET', keys.pace .. name)) or 0)
  call('SET', keys.pace .. name, string.format('%.3f', start + gap), 'PXAT', math.ceil(start + gap) + 1)
  return {wait = start - clock.exactly}
end

function M.leave(id, execution, name, token)
  call('SREM', keys.shares .. id .. ':' .. execution, token .. ' ' .. name)
  shares.leave(name, token)
end

return M
