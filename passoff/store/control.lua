-- What a visitor or an operator can do to a job. `request` is unique to a call, so one that is sent again acts once.
local batch = require('batch')
local closing = require('closing')
local facts = require('facts')
local forks = require('forks')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')

local call = batch.call
local M = {}

local MOST_RETRIED = 200

local function change(id, request, refusal, act)
  local job, is_stray = jobs.find(id)
  if not job or job.origin.forks then return is_stray and 'stray' end
  if job.state.request ~= request then
    local reason = refusal(job)
    if reason then return {refused = reason} end
    job.state.request = request
    act(job)
  end
  return facts.of(job)
end

function M.cancel(id, request)
  return change(id, request, function(job) return record.ENDED[job.state.status] and 'state' end, function(job)
    lifecycle.revoke(job, 'Canceled.')
    forks.abort(job, 'canceled')
  end)
end

local function retry(job)
  lifecycle.revive(job)
  lifecycle.enqueue(job)
end

function M.retry(id, request, force)
  local function refusal(job)
    local status = job.state.status
    return status ~= 'failed' and status ~= 'canceled' and 'state' or closing.bars_retry(job, force)
  end
  return change(id, request, refusal, function(job)
    if force then job.state.forced = job.state.attempt end
    retry(job)
  end)
end

function M.stop(id, execution)
  local job = jobs.find(id)
  local state = job and job.state
  if not (job and (state.execution or state.map)) or execution and state.execution ~= execution then return end
  lifecycle.revoke(job, "Stopped with RQ's command.")
  forks.abort(job, 'failed', {'type', '3'}, lifecycle.error_of('The job was stopped.'), 'stopped')
end

-- Only jobs that had failed by `before`, so that one which fails again is not retried twice.
function M.retry_failed(origin_name, before, passed)
  local origin, count, refused = queues.origin(origin_name), 0, 0
  local ids = call('ZRANGE', origin.failed, passed, passed + MOST_RETRIED - 1)
  for _, id in ipairs(ids) do
    local job = jobs.find(id)
    local is_wanted = job and job.state.status == 'failed' and job.state.since <= before
    if is_wanted and not closing.bars_retry(job) then
      retry(job)
      count = count + 1
    else
      passed, refused = passed + 1, refused + (is_wanted and 1 or 0)
    end
  end
  return {count = count, refused = refused, passed = passed, more = #ids == MOST_RETRIED}
end

function M.set_paused(queue, paused)
  call(paused and 'SADD' or 'SREM', keys.paused, queue)
  for _, origin in ipairs(queues.of_queue(queue)) do batch.announce(keys.wake, origin.name) end
end

return M
