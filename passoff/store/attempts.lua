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

local function apply_duties(job, duties)
  local state = job.state
  state.cleanup, state.no_retry = duties.cleanup or nil, state.no_retry or duties.reacted and 'steps' or nil
  if not state.closer then
    state.undo = duties.undo and 'due' or nil
  elseif state.undo and not duties.undo then
    -- The step that was in flight at the end did nothing.
    state.undo, state.no_retry = nil, duties.reacted and 'steps' or nil
  end
end

local function apply_records(job, changes)
  if changes.steps then
    attachments.attach(job)
    for field, value in pairs(changes.steps) do call('HSET', keys.steps .. job.uid, field, value) end
    job.state.inline, job.state.spilled = changes.inline, changes.spilled
  end
  if changes.log then
    attachments.attach(job)
    for _, line in ipairs(changes.log) do defer('RPUSH', keys.log .. job.uid, line) end
  end
  for token, key in pairs(changes.addresses or {}) do require('signals').add_address(job, token, key) end
  if changes.duties then apply_duties(job, changes.duties) end
end

-- A closer's records are its owner's.
local function apply(job, changes)
  if job.config.closes then
    local owner = require('closing').owner_of(job)
    apply_records(owner, changes)
    job.state.cleanup, job.state.undo = owner.state.cleanup, owner.state.undo
    record.save(owner)
  else
    job.unsaved_meta = changes.meta or false
    if changes.data then call('HSET', job.key, 'passoff:data', changes.data) end
    if changes.meta or changes.data then record.announce(job) end
    if changes.text then require('text').add(job, changes.text) end
    for key, how in pairs(changes.closed or {}) do require('signals').close(job, key, how) end
    apply_records(job, changes)
  end
  if changes.park then require('parking').park(job) end
end

-- The job has ended under this attempt. If the attempt holds the closer, its changes still count.
local function write_after_end(job, execution, number, changes)
  local state = job.state
  -- An attempt may meet its first cleanup block only now.
  local has_cleanup = changes and changes.duties and changes.duties.cleanup
  if has_cleanup and not state.closer and executions.lingers(job, execution) then
    state.cleanup = true
    require('closing').open(job, state.status, state.since)
    record.save(job)
  end
  if changes then changes.park = nil end
  local is_held = not state.closer or M.write(state.closer, execution, number, changes, {'attempts', 'record', {}})
  return is_held and {ended = state.status, closer = state.closer}
end

local function write_unheld(id, execution, number, changes)
  local job = jobs.find(id)
  local state = job and job.state or {}
  if state.parked == execution then return number <= state.writes or 'parked' end
  if state.last == execution then return write_after_end(job, execution, number, changes) end
  if job and changes and changes.late and executions.lingers(job, execution) then
    apply_records(job, {steps = changes.steps, inline = changes.inline, spilled = changes.spilled})
    record.save(job)
  end
  return false
end

-- An attempt numbers its writes, so that the changes of one that is sent twice or overtaken are not applied.
function M.write(id, execution, number, changes, action)
  local job = jobs.held(id, execution)
  if not job then return write_unheld(id, execution, number, changes) end
  if job.config.closes and not require('closing').owner_of(job) then
    lifecycle.revoke(job)
    lifecycle.conclude(job, 'canceled')
    return false
  end
  job.is_repeat = number <= (job.state.writes or 0)
  -- The job has been parked and resumed since.
  if job.is_repeat and changes and changes.park then return true end
  if not job.is_repeat then
    job.state.writes, job.is_dirty = number, true
    if changes then apply(job, changes) end
  end
  local reply = require(action[1])[action[2]](job, unpack(action[3], 1, MOST_PARAMETERS))
  if job.is_dirty then record.save(job) end
  if job.state.closer then return write_after_end(job, execution, number) end
  return reply or true
end

function M.record(_job) end

function M.read_steps(job, cursor)
  local flat, size, uid = {}, 0, attachments.records_of(job)
  repeat
    local page = call('HSCAN', keys.steps .. uid, cursor, 'COUNT', 200)
    for _, text in ipairs(page[2]) do flat[#flat + 1] = text end
    cursor, size = page[1], size + tables.size(page[2])
  until cursor == '0' or size > tables.PAGE
  batch.spend(#flat / 4)
  return {steps = flat, cursor = cursor, logged = call('LLEN', keys.log .. uid)}
end

-- A fork's or a closer's files are its parent's.
function M.own_files(job)
  local link = job.config.fork or job.config.closes
  local owner = link and record.load(link.parent) or job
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
  local steps = keys.steps .. attachments.records_of(job)
  local exists = call('HEXISTS', steps, field) == 1 or call('EXISTS', keys.job .. starts[1].id) == 1
  if not exists and not require('posting').accept(new_job, starts, backlog) then return 'full' end
  attachments.attach(job)
  call('HSET', steps, field, step)
end

-- Ends the attempt of each job in the set, with its entry in RQ's result stream.
local function end_with(job, counter, note, kind, field, values)
  local worker = executions.worker_of(job.state.execution)
  for i, id in ipairs(job.ids) do
    call('XADD', keys.results .. id, '*', 'type', kind, field, values[i], 'worker_name', worker)
  end
  tally.jobs_done(worker, counter, #job.ids, now - job.state.started)
  if job.state.cleanup or job.state.undo or job.config.on_end then job.last = job.state.execution end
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
  local job = not sets[execution] and jobs.held(id, execution)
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
  lifecycle.let_go(job, note)
  if job.state.waits and require('signals').has_news(job) then return lifecycle.enqueue_first(job) end
  lifecycle.schedule(job, now + wait + 1, why)
end

function M.hand_back(job, why, note)
  lifecycle.let_go(job, note)
  lifecycle.enqueue_first(job, why)
end

function M.give_way(job)
  lifecycle.let_go(job)
  lifecycle.enqueue(job)
end

function M.crash(job, cause)
  require('leases').crashed(job, cause, 1)
end

return M
