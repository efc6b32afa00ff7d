-- Finds jobs as they are after whatever RQ's own tools have done to them.
--
-- Those change RQ's `status` and move the id, and know nothing of the rest. The job's state holds the status that
-- Passoff last gave it, so a difference shows such a change, and whoever meets it first completes it.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')

local call = batch.call
local M = {}

local MOST_PROMOTED = 200
local REGISTRY_OF = {finished = 'finished', failed = 'failed', stopped = 'failed'}

local NOT_REQUEUED = {
  closing = 'its cleanup is still running',
  undone = 'it has steps that were undone, or that failed to be',
  steps = 'it ran steps after its failure',
  secrets = 'its secrets have been erased',
}

local function refuse_requeue(job, bar)
  queues.remove(job.origin, job.id)
  local remedy = bar == 'secrets' and 'Post it anew.' or 'Use `passoff again` or `passoff retry --force`.'
  attachments.note(job, 'Not requeued, since ' .. NOT_REQUEUED[bar] .. '. ' .. remedy)
  job.rq_status = record.rq_status(job.state)
  record.save(job, 'status', job.rq_status, 'ended_at', clock.format(job.state.since * 1000))
  lifecycle.file_ended(job)
end

local function reconcile(job)
  local told, state, origin = job.rq_status, job.state, job.origin
  local has_ended, registry = record.ENDED[state.status], REGISTRY_OF[told]
  if told == 'canceled' then
    lifecycle.revoke(job, 'Canceled.')
    if has_ended then call('HDEL', job.key, 'passoff:error') end
    require('forks').abort(job, 'canceled')
  elseif told == 'queued' and (has_ended or state.status == 'scheduled') and queues.holds(origin, job.id) then
    local bar = has_ended and require('closing').bars_retry(job)
    if bar then return refuse_requeue(job, bar) end
    if has_ended then lifecycle.revive(job) else lifecycle.vacate(job) end
    lifecycle.set_queued(job)
  elseif registry and not has_ended and call('ZSCORE', origin[registry], job.id) then
    lifecycle.revoke(job, 'Ended by a stock RQ worker, which cannot run a function.')
    require('forks').abort(job, registry, nil, registry == 'failed' and lifecycle.error_of('The job could not be run.'))
  else
    -- `save()` on a copy that was fetched earlier writes the status of that time, and moves nothing.
    job.rq_status = record.rq_status(state)
    call('HSET', job.key, 'status', job.rq_status)
  end
end

-- Returns nil for a job that is gone, and nil and true for a stray.
function M.find(id)
  local job, is_stray = record.load(id)
  if not job then return nil, is_stray end
  if job.rq_status ~= record.rq_status(job.state) then reconcile(job) end
  return job
end

-- As `find`, for a job that someone has asked for by its id. In place of a job it gives the reply: see `Missing` in
-- store/checkups.py.
function M.asked_for(id)
  local job, is_stray = M.find(id)
  if job and not job.origin.forks then return job end
  return nil, is_stray and 'stray' or not job and copies.may_have_left(id) and 'left'
end

-- The fence: the job, if it is this attempt's.
function M.held(id, execution)
  local job = M.find(id)
  return job and job.state.execution == execution and job
end

-- Finds each id that is in one of the origin's places. Calls `visit` for the jobs that belong there, drops any entry
-- that does not, and adds the ids of strays to `strays`.
function M.each(origin, status, ids, strays, visit)
  for i, id in ipairs(ids) do
    if i > 1 and batch.is_spent() then return end
    local job, is_stray = M.find(id)
    if is_stray then
      strays[#strays + 1] = id
    elseif job and job.origin == origin and job.state.status == status then
      visit(job)
    elseif status == 'queued' then
      queues.remove(origin, id)
    elseif not (job and job.origin == origin and origin[job.state.status] == origin[status]) then
      batch.defer('ZREM', origin[status], id)
    end
  end
end

-- Queues the origin's scheduled jobs that are due. Returns when the next is.
function M.promote(origin, strays)
  local due = queues.next_due(origin)
  if not due or due > clock.now then return due end
  local ids = call('ZRANGEBYSCORE', origin.scheduled, '-inf', clock.seconds(clock.now), 'LIMIT', 0, MOST_PROMOTED)
  M.each(origin, 'scheduled', ids, strays, function(job)
    lifecycle.vacate(job)
    lifecycle.enqueue(job)
  end)
  return queues.next_due(origin)
end

return M
