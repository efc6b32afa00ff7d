-- What an attempt writes. `write` is the fence: it runs an action only while the job is that attempt's.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local executions = require('executions')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local record = require('record')
local tables = require('tables')
local tally = require('tally')

local call, defer, now = batch.call, batch.defer, clock.now
local M = {}

local MOST_PARAMETERS = 6

local function apply(job, changes)
  local state = job.state
  job.unsaved_meta = changes.meta or false
  if changes.data then call('HSET', job.key, 'passoff:data', changes.data) end
  if changes.meta or changes.data then batch.announce(keys.changes, job.id) end
  if changes.steps then
    attachments.attach(job)
    for field, value in pairs(changes.steps) do call('HSET', keys.steps .. job.uid, field, value) end
    state.inline, state.spilled = changes.inline, changes.spilled
  end
  if changes.log then
    attachments.attach(job)
    for _, line in ipairs(changes.log) do defer('RPUSH', keys.log .. job.uid, line) end
  end
end

local function held_job(id, execution)
  local job = jobs.find(id)
  return job and job.state.execution == execution and job
end

-- An attempt numbers its writes, so that the changes of one that is sent twice or overtaken are not applied.
function M.write(id, execution, number, changes, action)
  local job = held_job(id, execution)
  if not job then return false end
  job.is_repeat = number <= (job.state.writes or 0)
  if not job.is_repeat then
    job.state.writes, job.is_dirty = number, true
    if changes then apply(job, changes) end
  end
  local reply = require(action[1])[action[2]](job, unpack(action[3], 1, MOST_PARAMETERS))
  if job.is_dirty then record.save(job) end
  return reply or true
end

function M.record(_job) end

function M.read_steps(job, cursor)
  local flat, size = {}, 0
  repeat
    local page = call('HSCAN', keys.steps .. job.uid, cursor, 'COUNT', 200)
    for _, text in ipairs(page[2]) do flat[#flat + 1] = text end
    cursor, size = page[1], size + tables.size(page[2])
  until cursor == '0' or size > tables.PAGE
  batch.spend(#flat / 4)
  return {steps = flat, cursor = cursor, logged = call('LLEN', keys.log .. job.uid)}
end

-- A fork's files are its parent's.
function M.own_files(job)
  local owner = job.config.fork and record.load(job.config.fork.parent) or job
  attachments.own_files(owner)
  record.save(owner)
end

function M.look_up(_job, name)
  return {call('HGET', keys.catalog, name)}
end

function M.expect_files(_job, uids)
  require('files').expect(uids)
end

-- The memory that posts leave free is for accepted jobs, so only a full queue holds a submit up.
function M.submit(job, new_job, starts, backlog, field, step)
  local exists = call('EXISTS', keys.job .. starts[1].id) == 1
  if not exists and not require('posting').accept(new_job, starts, backlog) then return 'full' end
  attachments.attach(job)
  call('HSET', keys.steps .. job.uid, field, step)
end

-- Ends the attempt of each job in the set, with its entry in RQ's result stream.
local function end_with(job, counter, note, kind, field, values)
  local worker = executions.worker_of(job.state.execution)
  for i, id in ipairs(job.ids) do
    call('XADD', keys.results .. id, '*', 'type', kind, field, values[i], 'worker_name', worker)
  end
  tally.jobs_done(worker, counter, #job.ids, now - job.state.started)
  lifecycle.vacate(job, note)
end

local function finish(job, return_values, file)
  end_with(job, 'successful_job_count', nil, '1', 'return_value', return_values)
  job.state.result = file
  lifecycle.conclude(job, 'finished')
end

function M.finish(job, return_value, file)
  finish(job, {return_value}, file)
end

local function join_set(sets, id, execution, return_value)
  local set = sets[execution]
  if not set then return false end
  local fields = call('HMGET', keys.job .. id, 'status', 'passoff', 'passoff:state', 'origin')
  if fields[4] ~= set.job.origin.name or not record.is_alike(set.job, fields) then return false end
  record.add_to_set(set.job, id)
  set.values[#set.values + 1] = return_value
  return true
end

local function open_set(sets, id, execution, return_value)
  local job = not sets[execution] and held_job(id, execution)
  if not (job and record.can_stand_for_others(job)) then return false end
  sets[execution] = {job = job, values = {return_value}}
  return true
end

-- As `write` with `finish`, for many attempts. Those of one claim that have nothing else to write finish as a set.
function M.finish_all(calls)
  local sets, replies = {}, {}
  for i, arguments in ipairs(calls) do
    local id, execution, number, changes, return_value, file = unpack(arguments, 1, 6)
    local is_in_a_set = not changes and not file
      and (join_set(sets, id, execution, return_value) or open_set(sets, id, execution, return_value))
    replies[i] = is_in_a_set or M.write(id, execution, number, changes, {'attempts', 'finish', {return_value, file}})
  end
  for _, set in pairs(sets) do finish(set.job, set.values) end
  return replies
end

function M.fail(job, job_error, exc_string, culprits)
  end_with(job, 'failed_job_count', 'Failed.', '2', 'exc_string', {exc_string})
  job.state.culprits = culprits
  local parent = require('forks').parent_of(job)
  if parent then call('XADD', keys.results .. parent.id, '*', 'type', '2', 'exc_string', exc_string) end
  require('forks').abort(job, 'failed', nil, job_error)
end

function M.pause(job, wait, why, note)
  lifecycle.vacate(job, note)
  job.state.alone = nil
  lifecycle.schedule(job, now + wait + 1, why)
end

function M.hand_back(job, why, note)
  lifecycle.vacate(job, note)
  job.state.alone = nil
  lifecycle.enqueue_first(job, why)
end

function M.give_way(job)
  lifecycle.vacate(job)
  job.state.alone = nil
  lifecycle.enqueue(job)
end

function M.crash(job, cause)
  require('leases').crashed(job, cause, true)
end

return M
