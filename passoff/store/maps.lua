-- What a parent and its forks write and read. Each of these is an action of `attempts.write`.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local executions = require('executions')
local forks = require('forks')
local keys = require('keys')
local lifecycle = require('lifecycle')
local tables = require('tables')

local call, defer = batch.call, batch.defer
local M = {}

local MOST_RESULTS, MOST_SKIPPED = 5000, 1000

function M.put_items(job, key, first, items)
  attachments.attach(job)
  for i, item in ipairs(items) do defer('HSET', keys.items .. job.uid, key .. ':' .. first + i - 1, 'i' .. item) end
  batch.spend(#items / 2)
end

function M.start_map(job, plan, fork_job, meta_tail, note)
  local state = job.state
  lifecycle.let_go(job, note)
  state.round, state.map = (state.round or 0) + 1, plan
  lifecycle.await_forks(job)
  call('HSET', keys.map .. job.uid, 'meta', meta_tail)
  for number = 0, plan.forks - 1 do
    lifecycle.create(forks.id_of(job, number), fork_job, clock.now, {number = number})
  end
end

local function stored_item(parent, item)
  return call('HGET', keys.items .. parent.uid, parent.state.map.key .. ':' .. item)
end

-- An item whose next try is due, or else the first that nobody has taken. After a retry by hand, some have results.
-- With none, returns nil and how long it is until there may be one.
local function take_item(parent)
  local later = keys.later .. parent.uid
  local first = call('ZRANGE', later, 0, 0, 'WITHSCORES')
  if first[1] and tonumber(first[2]) <= clock.now then
    call('ZREM', later, first[1])
    return tonumber(first[1]), stored_item(parent, first[1])
  end
  for _ = 1, MOST_SKIPPED do
    local item = call('HINCRBY', keys.map .. parent.uid, 'next', 1) - 1
    if item >= parent.state.map.count then return nil, first[1] and first[2] - clock.now end
    local stored = stored_item(parent, item)
    if string.sub(stored, 1, 1) == 'i' then return item, stored end
  end
  return nil, 0
end

-- A fork keeps its item across attempts.
function M.next_item(job, outcome, take)
  local state, parent = job.state, forks.parent_of(job)
  if parent and outcome and not job.is_repeat then forks.record_item(job, parent, outcome) end
  local fork = job.config.fork
  if not parent and outcome and outcome.spilled then attachments.abandon_files(fork.parent, fork.uid) end
  if not (parent and parent.state.map) then return {} end

  local round, stored = keys.map .. parent.uid, state.item and stored_item(parent, state.item)
  if not state.item then
    local item, found
    if call('HEXISTS', round, 'failure') == 0 then
      if not take then return {wait = 0} end
      item, found = take_item(parent)
    end
    if not item then
      if not found then call('HSET', round, 'left:' .. state.number, 1) end
      return {wait = found}
    end
    state.item, stored, job.is_dirty = item, found, true
    call('HINCRBY', round, 'busy', 1)
    executions.set_timeout(job)
  end
  return {
    item = state.item, stored = string.sub(stored, 2), inline = parent.state.inline, spilled = parent.state.spilled,
    tries = tonumber(call('HGET', round, 'tries:' .. state.item)) or 0,
  }
end

function M.results(job, key, first, count)
  local results, size, last = {}, 0, math.min(first + MOST_RESULTS, count) - 1
  while first <= last and size < tables.PAGE do
    local fields = {}
    for item = first, math.min(first + 99, last) do fields[#fields + 1] = key .. ':' .. item end
    local page = call('HMGET', keys.items .. attachments.records_of(job), unpack(fields))
    for _, result in ipairs(page) do results[#results + 1] = result end
    first, size = first + #fields, size + tables.size(page)
  end
  batch.spend(#results / 2)
  return results
end

return M
