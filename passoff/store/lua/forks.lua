-- A map's forks are jobs that pull items from their parent's list. The parent is `deferred` until they are done.
-- Whatever ends a job from outside comes through here, since a parent and its forks end together.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local keys = require('keys')
local lifecycle = require('lifecycle')
local record = require('record')

local call, defer = batch.call, batch.defer
local M = {}

function M.id_of(parent, number)
  return table.concat({parent.uid, parent.state.round, number}, '-')
end

-- The parent, if it is still waiting for this fork.
function M.parent_of(fork)
  local parent = fork.config.fork and record.load(fork.config.fork.parent)
  local waits = parent and parent.state.map and parent.rq_status ~= 'canceled'
  return waits and M.id_of(parent, fork.state.number) == fork.id and parent
end

-- Forks that are running are left to find out for themselves, unless they are to be stopped.
local function close_forks(parent, status)
  for number = 0, parent.state.map.forks - 1 do
    local fork = record.load(M.id_of(parent, number))
    if fork and not record.ENDED[fork.state.status] and (not fork.state.execution or status == 'canceled') then
      lifecycle.revoke(fork)
      lifecycle.conclude(fork, status)
    end
  end
  call('DEL', keys.map .. parent.uid)
  call('DEL', keys.later .. parent.uid)
  parent.state.map = nil
end

-- Ends a job that has been vacated. A parent takes its forks with it, and a fork its parent.
function M.abort(job, status, result, job_error, why)
  if job.state.map then close_forks(job, 'canceled') end
  lifecycle.conclude(job, status, result, job_error, why)
  local parent = M.parent_of(job)
  if parent then
    lifecycle.vacate(parent)
    M.abort(parent, status, result, job_error, why)
  end
end

-- Whether a fork that still had work was deleted with RQ's tools, so that the parent would wait for ever.
function M.has_lost_a_fork(parent)
  local hashes = {}
  for number = 0, parent.state.map.forks - 1 do hashes[number + 1] = keys.job .. M.id_of(parent, number) end
  batch.flush()
  batch.spend(#hashes / 2)
  if call('EXISTS', unpack(hashes)) == #hashes then return false end
  for i, hash in ipairs(hashes) do
    if call('EXISTS', hash) == 0 and call('HEXISTS', keys.map .. parent.uid, 'left:' .. i - 1) == 0 then return true end
  end
  return false
end

-- The rest of `meta` is what the parent left, as JSON text. Decoding and encoding it here would change its values.
local function show_step(parent, step)
  local map = parent.state.map
  if step <= map.shown then return end
  map.shown = step
  parent.meta_tail = parent.meta_tail or call('HGET', keys.map .. parent.uid, 'meta')
  local head = string.format('{"current_step":%d,"updated_at":"%sZ",', step, string.sub(clock.stamp(), 1, 23))
  parent.unsaved_meta = head .. parent.meta_tail
  record.announce(parent)
end

local function resume(parent, done, failure)
  local steps, map_key = keys.steps .. parent.uid, parent.state.map.key
  defer('HSET', steps, 'mapped:' .. map_key, done)
  if failure then defer('HSET', steps, 'failed:' .. map_key, failure) end
  close_forks(parent, 'finished')
  lifecycle.vacate(parent)
  lifecycle.enqueue_first(parent)
end

-- Records an ItemOutcome, from store/maps.py, for the fork's item. The caller saves the fork.
function M.record_item(fork, parent, outcome)
  local own, state = fork.state, parent.state
  local map, round, items, item = state.map, keys.map .. parent.uid, keys.items .. parent.uid, own.item
  local done = tonumber(call('HGET', items, map.key .. ':done')) or 0
  own.item, own.crashes, own.own_crashes, own.timeouts = nil, nil, nil, nil
  state.inline = (state.inline or 0) + (outcome.inline or 0)
  state.spilled = (state.spilled or 0) + (outcome.spilled or 0)
  if outcome.note then attachments.note(parent, outcome.note) end
  if outcome.wait then
    call('ZADD', keys.later .. parent.uid, clock.now + outcome.wait + 1, item)
    if outcome.tries then call('HSET', round, 'tries:' .. item, outcome.tries) end
  elseif outcome.error and not fork.config.fork.collect then
    call('HSETNX', round, 'failure', outcome.error)
  else
    done = done + 1
    local stored = outcome.value and 'r' .. outcome.value or 'e' .. outcome.error
    call('HSET', items, map.key .. ':' .. item, stored, map.key .. ':done', done)
    show_step(parent, map.base + done)
  end
  record.save(parent)
  -- After a failure the items in flight are still recorded, so that a retry does not repeat them.
  if call('HINCRBY', round, 'busy', -1) == 0 then
    local failure = call('HGET', round, 'failure')
    if failure or done == map.count then resume(parent, done, failure) end
  end
end

-- A vacated job has crashed or timed out once too often. In a fork that is its item's failure, and the fork goes on.
function M.give_up(job, result, message, job_error)
  local item = job.state.item
  local parent = item and M.parent_of(job)
  if not parent then
    job.state.report = job.config.reports and not job.origin.forks and message or nil
    return M.abort(job, 'failed', result, job_error)
  end
  local failure = cjson.encode({types = {'passoff.errors:Fail'}, text = message, args = {message}, item = item})
  -- It is in no list just now, so the end of the map must pass it by.
  job.state.status = 'finished'
  M.record_item(job, parent, {error = failure, note = 'Item ' .. item .. ': ' .. message})
  job.state.alone, job.state.among = nil, nil
  if parent.state.map then lifecycle.enqueue_first(job) else lifecycle.conclude(job, 'finished') end
end

return M
