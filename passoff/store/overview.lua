-- What an operator and the scaler look at. Nothing here grows with the number of jobs.
local batch = require('batch')
local clock = require('clock')
local facts = require('facts')
local keys = require('keys')
local queues = require('queues')

local call = batch.call
local M = {}

local STATUSES = {'queued', 'scheduled', 'started', 'deferred', 'finished', 'failed', 'canceled', 'skipped'}

local function leases()
  local found = {}
  for _, name in ipairs(call('ZRANGE', keys.leases, 0, -1)) do
    local worker, serves = unpack(call('HMGET', keys.lease .. name, 'worker', 'serves'))
    found[#found + 1] = worker and {
      imports = call('GET', keys.imports .. worker), rq = call('HGET', keys.worker .. worker, 'passoff:rq'),
      worker = worker, host = call('HGET', keys.worker .. worker, 'hostname'), quiet = facts.is_quiet(name),
      serves = serves and cjson.decode(serves) or {}, running = call('ZCARD', keys.held .. name),
    } or nil
  end
  return found
end

function M.origins()
  local names = call('SUNION', keys.queues, keys.origins)
  for i, key in ipairs(names) do names[i] = string.sub(key, #keys.queue + 1) end
  return names
end

function M.own_origins()
  local names = {}
  for _, name in ipairs(M.origins()) do
    local origin = queues.origin(name)
    if not origin.forks and queues.is_ours(origin) then names[#names + 1] = name end
  end
  return names
end

function M.installation()
  return {
    functions = call('HKEYS', keys.catalog), leases = leases(), images = call('HGET', keys.scaler, 'images'),
    suspended = call('EXISTS', keys.suspended) == 1, paused = call('SMEMBERS', keys.paused),
    ticks = call('ZRANGE', keys.cron, 0, -1, 'WITHSCORES'),
  }
end

function M.health(reasons)
  local room, refused = require('room'), {}
  local function ago(name)
    local at = call('HGET', keys.clock, name)
    return at and math.abs(clock.now - at)
  end
  for i, reason in ipairs(reasons) do refused[i] = ago('refused:' .. reason) end
  return {
    memory = room.memory(), is_short = room.is_past(room.FOR_ANONYMOUS), is_full = room.is_past(room.FOR_POSTS),
    refused = refused, scaler_silence = call('EXISTS', keys.scaler) == 0 and ago('scaler'),
  }
end

function M.report_imports(worker, problems)
  if not problems then return call('DEL', keys.imports .. worker) end
  call('SET', keys.imports .. worker, problems, 'PX', 10000)
end

local function has_stock_worker(origin)
  return not origin.forks and not queues.is_ours(origin) and call('SCARD', keys.workers_of_queue .. origin.name) > 0
end

function M.count(name, lead)
  local origin, jobs = queues.origin(name), {}
  for _, status in ipairs(STATUSES) do jobs[status] = queues.count(origin, status) end
  local head = jobs.queued > 0 and clock.parse((queues.enqueued_at(origin, 0))) or 0
  return {
    jobs = jobs, due = call('ZCOUNT', origin.scheduled, '-inf', clock.seconds(clock.now + lead)),
    waited = head > 0 and math.max(0, clock.now - head / 1000) or 0,
    served = facts.is_served(origin) or has_stock_worker(origin), paused = queues.is_paused(origin.queue),
  }
end

function M.activity(fn, lead)
  local tick = tonumber(call('ZSCORE', keys.cron, fn))
  return {
    started = tonumber(call('HGET', keys.totals, fn .. ' started')) or 0, running = queues.running(fn),
    tick_is_near = tick ~= nil and tick <= clock.now + lead,
  }
end

function M.report_images(images, states)
  call('DEL', keys.scaler)
  call('HSET', keys.scaler, 'images', images)
  for fn, state in pairs(states) do call('HSET', keys.scaler, 'function:' .. fn, state) end
  call('PEXPIRE', keys.scaler, 15000)
  call('HSET', keys.clock, 'scaler', clock.now)
end

function M.ping()
  return true
end

return M
