-- Attempts that wait in place. Such a job is scheduled or deferred like any other, but its process keeps the handler's
-- stack, so whoever claims the job next starts it under that process's lease.
local batch = require('batch')
local clock = require('clock')
local executions = require('executions')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local record = require('record')

local call, defer = batch.call, batch.defer
local M = {}

local WAITING, RESUMED = 0, 1
local MOST_AT_ONCE, MOST_INSPECTED = 300, 20

local function place(job, execution)
  return keys.parked .. executions.lease_of(execution), executions.entry(job.id, execution, job.origin)
end

-- Call before the action that vacates the job.
function M.park(job)
  local key, entry = place(job, job.state.execution)
  job.state.parked = job.state.execution
  defer('ZADD', key, WAITING, entry)
end

-- The caller takes the job out of its list. Its timeout runs from `wake`, since its process may have no room yet.
function M.resume(job)
  local execution = job.state.parked
  local key, entry = place(job, execution)
  local lease = executions.lease_of(execution)
  job.state.parked = nil
  lifecycle.start(job, execution, true)
  defer('ZADD', keys.held .. lease, '+inf', entry)
  defer('ZADD', key, RESUMED, entry)
  batch.announce(keys.wake, '!' .. lease)
end

function M.resumed(lease)
  return call('ZRANGEBYSCORE', keys.parked .. lease, RESUMED, RESUMED, 'LIMIT', 0, MOST_AT_ONCE)
end

function M.count_resumed(lease)
  return call('ZCOUNT', keys.parked .. lease, RESUMED, RESUMED)
end

function M.wake(job, fields)
  local key, entry = place(job, job.state.execution)
  defer('ZREM', key, entry)
  job.state.started, job.is_dirty = clock.now, true
  executions.set_timeout(job)
  local values = #fields > 0 and call('HMGET', keys.steps .. job.uid, unpack(fields)) or {}
  return {values = values, inline = job.state.inline or 0, spilled = job.state.spilled or 0}
end

function M.hurry(id, execution)
  local job = jobs.find(id)
  if not (job and job.state.parked == execution and job.state.status == 'scheduled') then return end
  lifecycle.vacate(job)
  lifecycle.enqueue(job)
end

-- The stack is gone, so the job's next attempt starts from the top.
function M.forget(entry)
  local id, execution = executions.parse(entry)
  if call('ZREM', keys.parked .. executions.lease_of(execution), entry) == 0 then return end
  local job = record.load(id)
  if job and job.state.parked == execution then
    job.state.parked, job.state.writes = nil, nil
    record.save(job)
  end
end

-- Returns whether there are more.
function M.forget_all(lease)
  for _, entry in ipairs(call('ZRANGE', keys.parked .. lease, 0, MOST_AT_ONCE - 1)) do M.forget(entry) end
  return call('EXISTS', keys.parked .. lease) == 1
end

-- Tells the process about jobs that RQ's tools have deleted or canceled.
function M.inspect(lease)
  for _, entry in ipairs(call('ZRANDMEMBER', keys.parked .. lease, MOST_INSPECTED)) do
    local id, execution, origin = executions.parse(entry)
    local state = (jobs.find(id) or {}).state or {}
    if state.parked ~= execution and state.execution ~= execution then
      defer('ZREM', keys.parked .. lease, entry)
      executions.revoke(id, execution, require('queues').origin(origin))
    end
  end
end

return M
