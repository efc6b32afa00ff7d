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

local function change(id, request, refusal, act)
  local job, missing = jobs.asked_for(id)
  if not job then return missing end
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

function M.retry(id, request, force, before)
  local function refusal(job)
    local status = job.state.status
    if status ~= 'failed' and status ~= 'canceled' or before and job.state.since > before then return 'state' end
    return closing.bars_retry(job, force)
  end
  return change(id, request, refusal, function(job)
    if force then job.state.forced = job.state.attempt end
    lifecycle.revive(job)
    lifecycle.enqueue(job)
  end)
end

function M.stop(id, execution)
  local job = jobs.find(id)
  local state = job and job.state
  if not (job and (state.execution or state.map)) or execution and state.execution ~= execution then return end
  lifecycle.revoke(job, "Stopped with RQ's command.")
  forks.abort(job, 'failed', {'type', '3'}, lifecycle.error_of('The job was stopped.'), 'stopped')
end

function M.set_paused(queue, paused)
  call(paused and 'SADD' or 'SREM', keys.paused, queue)
  for _, origin in ipairs(queues.of_queue(queue)) do batch.announce(keys.wake, origin.name) end
end

return M
