-- What a job waits for from outside. It is scheduled for the wait's deadline, and queued early when something comes.
--
-- Its `items` hash has, after `signal:KEY:`, what has come (1, 2, …), their `count`, how many have been `judged`, the
-- wait's `prompt`, whether it was `asked`, its `end`, `seen:DIGEST` for repeats, and for a call its latest `child`.
-- Only the handler's model can tell which is the first valid signal, so all are kept until it has taken one.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local record = require('record')

local call, now = batch.call, clock.now
local M = {}

local MOST_KEPT, MOST_OPEN, MOST_VISITED, NEVER = 100, 100, 30, 3650 * 86400 * 1000
local WAKES = {wait = true, sleep = true, retry = true, later = true}

local function get(job, key, ...)
  local fields = {...}
  for i, name in ipairs(fields) do fields[i] = 'signal:' .. key .. ':' .. name end
  return unpack(call('HMGET', keys.items .. job.uid, unpack(fields)))
end

local function set(job, key, name, value)
  attachments.attach(job)
  job.state.has_signals, job.is_dirty = true, true
  call('HSET', keys.items .. job.uid, 'signal:' .. key .. ':' .. name, value)
end

local function wait_of(job, key)
  return job.state.waits and job.state.waits[key]
end

local function sorted_keys(job)
  local found = {}
  for key in pairs(job.state.waits or {}) do found[#found + 1] = key end
  table.sort(found)
  return found
end

local function open(job, key, wait)
  job.state.waits = job.state.waits or {}
  job.state.waits[key] = wait
  set(job, key, 'end', '')
end

local function keep(job, key, signal)
  local wait = wait_of(job, key)
  local count = (get(job, key, 'count') or 0) + 1
  set(job, key, count, signal)
  set(job, key, 'count', count)
  if wait then wait.is_pending, wait.is_news = true, true end
  if wait and job.state.status == 'scheduled' and WAKES[job.state.why] then
    wait.is_news = nil
    lifecycle.vacate(job)
    return lifecycle.enqueue(job)
  end
  record.save(job)
  record.announce(job)
end

function M.cancel_child(id)
  local child = id and jobs.find(id)
  if not child or record.ENDED[child.state.status] then return end
  lifecycle.revoke(child, 'Canceled, since its caller no longer waits for it.')
  require('forks').abort(child, 'canceled')
end

-- `how` is `taken`, `withdrawn` or a timeout's. The caller saves the job.
function M.close(job, key, how)
  local wait = wait_of(job, key)
  set(job, key, 'end', how)
  if how == 'taken' then set(job, key, 'judged', (get(job, key, 'count'))) end
  if not wait then return end
  job.state.waits[key] = nil
  if not next(job.state.waits) then job.state.waits = nil end
  record.announce(job)
  M.cancel_child(wait.child)
end

-- At the job's end. A retry by hand opens them afresh.
function M.drop_all(job)
  local waits = job.state.waits
  job.state.waits = nil
  for _, wait in pairs(waits) do M.cancel_child(wait.child) end
end

-- For a job that is about to pause: whether something has come since its handler last looked.
function M.has_news(job)
  local found = false
  for _, wait in pairs(job.state.waits) do found, wait.is_news = found or wait.is_news, nil end
  return found
end

-- Here a signal and the timeout have their one winner: `deliver` refuses from the very time at which this times out.
function M.take(job, key, opening, refused)
  if refused then set(job, key, 'judged', refused) end
  local wait, outcome, judged = wait_of(job, key), get(job, key, 'end', 'judged')
  local timed_out, number = 'timed out ' .. (job.state.revivals or 0), (judged or 0) + 1
  local signal = get(job, key, number)
  if outcome == timed_out then return 'timed out' end
  if signal then return {number = number, signal = signal} end
  if not (wait or opening) then return 'unopened' end
  if not wait then
    if #sorted_keys(job) >= MOST_OPEN then return 'too many' end
    open(job, key, {kind = opening.kind, due = now + opening.wait})
    wait = wait_of(job, key)
  end
  if now >= wait.due then
    M.close(job, key, timed_out)
    return 'timed out'
  end
  if opening then
    set(job, key, 'prompt', opening.prompt)
    if opening.kind == 'question' then set(job, key, 'asked', 1) end
    record.announce(job)
  end
  wait.is_pending, wait.is_news, job.is_dirty = nil, nil, true
  return {due = wait.due}
end

local function standing(job, key)
  local wait, outcome = wait_of(job, key), get(job, key, 'end')
  if outcome == 'taken' then return 'taken' end
  if record.ENDED[job.state.status] or outcome and outcome ~= '' then return 'late' end
  if not wait then return get(job, key, 'count') and 'pending' or 'early' end
  return wait.is_pending and 'pending' or now >= wait.due and 'late' or 'open'
end

function M.deliver(id, key, post)
  local job, missing = jobs.asked_for(id)
  if not (job and job.uid == post.uid) then return missing or false end
  local wait, stands = wait_of(job, key), standing(job, key)
  local first, count = get(job, key, 'seen:' .. post.digest, 'count')
  local is_a_question = wait and wait.kind == 'question'
  if first == post.request then return 'accepted' end
  -- Whoever was refused may send the same answer again.
  if stands == 'taken' or is_a_question and stands == 'pending' or first and not is_a_question then return 'repeat' end
  if stands == 'late' or wait and now >= wait.due then return 'late' end
  if tonumber(count or 0) >= MOST_KEPT then return 'full' end
  set(job, key, 'seen:' .. post.digest, post.request)
  job.state.secrets_keep = job.state.secrets_keep or post.secrets_keep
  keep(job, key, post.signal)
  return 'accepted'
end

-- Call before storing a signal's files.
function M.own_files(id, uid)
  local job = jobs.find(id)
  if not (job and job.uid == uid) then return attachments.abandon_files(id, uid) end
  attachments.own_files(job)
  record.save(job)
end

-- Calls `visit` for the job and then for those that it has called, until that returns something.
local function search(job, visit)
  local line, place = {job}, 1
  while line[place] do
    local each = line[place]
    local found = visit(each)
    if found then return found end
    for _, key in ipairs(sorted_keys(each)) do
      local child = #line < MOST_VISITED and each.state.waits[key].child
      line[#line + 1] = child and record.load(child) or nil
    end
    place = place + 1
  end
end

local function described(job, key)
  return {
    id = job.id, uid = job.uid, origin = job.origin.name, key = key, stands = standing(job, key),
    prompt = get(job, key, 'prompt') or nil,
  }
end

function M.describe(id, key, uid)
  local job, missing = jobs.asked_for(id)
  if not job or uid and uid ~= job.uid then return missing or false end
  return described(job, key)
end

-- The job's own, or that of one that it has called. A wait that is no question is not for the job's sender.
function M.describe_question(id, key)
  local job, missing = jobs.asked_for(id)
  if not job then return missing end
  local function asked(each) return get(each, key, 'asked') and described(each, key) end
  local function is_open(each) return wait_of(each, key) and asked(each) end
  return search(job, is_open) or search(job, asked) or false
end

function M.address(token)
  return call('GET', keys.signal .. token)
end

function M.add_address(job, token, key)
  attachments.attach(job)
  if not call('SET', keys.signal .. token, job.id .. ' ' .. job.uid .. ' ' .. key, 'NX') then return end
  local listed = call('HGET', keys.steps .. job.uid, 'addresses')
  call('HSET', keys.steps .. job.uid, 'addresses', (listed or '') .. ' ' .. token)
end

-- Adds the open question, and the `meta` of each job that is called, to the Facts of a job that waits.
function M.add_facts(job, facts)
  facts.calls = {}
  search(job, function(each)
    if each ~= job then
      local meta = require('facts').bounded_meta(call('HGET', each.key, 'meta'))
      facts.calls[#facts.calls + 1] = {id = each.id, caller = each.config.caller.ids[1], meta = meta or '{}'}
    end
    for _, key in ipairs(sorted_keys(each)) do
      local is_asked = not facts.question and each.state.waits[key].kind == 'question' and standing(each, key) == 'open'
      if is_asked then facts.question = described(each, key) end
    end
  end)
end

local function outcome_of(child)
  local state = child.state
  local result = state.status == 'finished' and not state.result and require('facts').latest_result(child).return_value
  return cjson.encode({
    id = child.id, status = state.status, file = state.result, result = result or nil,
    error = call('HGET', child.key, 'passoff:error') or nil,
  })
end

local function tell_caller(caller, child_id, outcome)
  local job = jobs.find(caller.ids[1])
  local wait = job and job.uid == caller.uid and wait_of(job, caller.key)
  if wait and wait.child == child_id and not wait.is_pending then keep(job, caller.key, outcome) end
end

function M.child_ended(child)
  tell_caller(child.config.caller, child.id, outcome_of(child))
end

-- For one that RQ's tools have deleted.
function M.child_gone(id, caller_json)
  tell_caller(cjson.decode(caller_json), id, cjson.encode({id = id, status = 'deleted'}))
end

-- After a retry by hand, the earlier child goes on from its steps, unless it was undone or deleted.
function M.start_call(job, key, new_job, starts, backlog)
  if wait_of(job, key) then return end
  if #sorted_keys(job) >= MOST_OPEN then return 'too many' end
  local earlier = get(job, key, 'child')
  local child = earlier and jobs.find(earlier)
  local has_left = earlier and not child and require('copies').may_have_left(earlier)
  if not has_left and (not child or child.state.undo == 'done' and not child.state.closer) then
    child = require('posting').accept(new_job, starts, backlog)
    if not child then return 'full' end
    attachments.attach(child)
    record.save(child)
    call('HSET', keys.steps .. child.uid, 'caller', cjson.encode(child.config.caller))
    set(job, key, 'child', child.id)
  end
  open(job, key, {kind = 'call', due = now + NEVER, child = has_left and earlier or child.id})
  -- For when RQ's tools delete the job, and its state with it.
  local children = {}
  for _, wait in pairs(job.state.waits) do children[#children + 1] = wait.child end
  call('HSET', keys.steps .. job.uid, 'children', table.concat(children, ' '))
  local status = child and child.state.status
  if has_left then
    keep(job, key, cjson.encode({id = earlier, status = 'failed'}))
  elseif (status == 'failed' or status == 'canceled') and not require('closing').bars_retry(child) then
    lifecycle.revive(child)
    lifecycle.enqueue(child)
  elseif record.ENDED[status] then
    keep(job, key, outcome_of(child))
  end
end

return M
