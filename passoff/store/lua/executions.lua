-- An attempt's entries: in RQ's started registry, under its lease, and once it has lasted, in RQ's execution records.
-- An execution is named LEASE-N, for the lease's Nth claim.
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')

local call, defer, defer_all = batch.call, batch.defer, batch.defer_all
local M = {}

M.lease_of = batch.memoize(function(execution) return string.match(execution, '^(.*)%-') end)

local LONGEST_BEAT = 1000

local facts_of, known = batch.memoize(function(lease)
  local worker, beat, age = unpack(call('HMGET', keys.lease .. lease, 'worker', 'beat', 'age'))
  return {worker = worker or '', age = (age or 0) + math.max(0, math.min(clock.now - (beat or 0), LONGEST_BEAT))}
end)

function M.worker_of(execution)
  return facts_of(M.lease_of(execution)).worker
end

-- Timeouts run on their lease's age, which grows from beat to beat. It leaves out a time for which Redis or the worker
-- was away, and any jump of Redis's clock.
function M.age(lease)
  return facts_of(lease).age
end

function M.beat(lease, ...)
  call('HSET', keys.lease .. lease, 'beat', clock.now, 'age', M.age(lease), ...)
  known[lease] = nil
end

local held_by = batch.memoize(function(execution) return keys.held .. M.lease_of(execution) end)

-- All that is needed to clear up after an attempt, even if its job has been deleted.
function M.entry(id, execution, origin)
  return id .. ':' .. execution .. ' ' .. origin.name
end

-- Returns the id, the execution and the origin's name.
function M.parse(entry)
  return string.match(entry, '^([^:]*):(%S+) (%S+)$')
end

function M.set_timeout(job)
  local execution = job.state.execution
  local deadline = tostring(M.age(M.lease_of(execution)) + job.config.timeout)
  defer_all('ZADD', held_by(execution), deadline, job.ids, M.entry('', execution, job.origin))
end

function M.add(job)
  defer_all('ZADD', job.origin.started, tostring(clock.now), job.ids, ':' .. job.state.execution)
  M.set_timeout(job)
end

function M.remove(ids, execution, origin)
  defer_all('ZREM', origin.started, nil, ids, ':' .. execution)
  defer_all('ZREM', held_by(execution), nil, ids, M.entry('', execution, origin))
end

-- Writes what `Job.get_executions()` and `Worker.get_current_job()` read. A quick job never pays for it.
function M.publish(job)
  local state = job.state
  local composite, worker = job.id .. ':' .. state.execution, M.worker_of(state.execution)
  call('HSET', keys.execution .. composite, 'id', state.execution, 'job_id', job.id, 'worker_name', worker,
    'created_at', clock.seconds(state.started), 'last_heartbeat', clock.seconds(clock.now))
  call('ZADD', keys.executions .. job.id, '+inf', state.execution)
  call('SADD', keys.worker .. worker .. ':executions', composite)
  state.published = true
end

function M.unpublish(id, execution)
  local composite = id .. ':' .. execution
  local worker = call('HGET', keys.execution .. composite, 'worker_name')
  if not worker then return end
  call('DEL', keys.execution .. composite)
  call('ZREM', keys.executions .. id, execution)
  defer('SREM', keys.worker .. worker .. ':executions', composite)
end

-- Tells the attempt's process to stop it. Until that says it has, the attempt lingers.
function M.revoke(id, execution, origin)
  defer('ZADD', keys.revoked .. M.lease_of(execution), M.age(M.lease_of(execution)), M.entry(id, execution, origin))
  defer('SADD', keys.lingering .. origin.fn, id)
  batch.announce(keys.wake, '!revoked')
end

function M.lingers(job, execution)
  return call('ZSCORE', keys.revoked .. M.lease_of(execution), M.entry(job.id, execution, job.origin)) ~= false
end

return M
