-- Accepting a job.
local attachments = require('attachments')
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local facts = require('facts')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')
local room = require('room')
local tables = require('tables')

local call, now = batch.call, clock.now
local M = {}

local MOST_REPEAT_KEYS = 20

local is_published = batch.memoize(function(fn) return call('HEXISTS', keys.catalog, fn) == 1 end)

-- How many jobs wait in a queue: in all, and queued at each level. Counted once in a batch, and kept up by `accept`.
local backlog_of, backlogs = batch.memoize(function(queue)
  local backlog = {total = 0, queued = {}}
  for _, origin in ipairs(queues.of_queue(queue)) do
    local queued = call('LLEN', origin.queued)
    backlog.queued[origin.level] = (backlog.queued[origin.level] or 0) + queued
    backlog.total = backlog.total + queued + call('ZCARD', origin.scheduled)
  end
  return backlog
end)

local function last_place(origin)
  local place = 0
  for level, queued in pairs(backlog_of(origin.queue).queued) do
    if level <= origin.level then place = place + queued end
  end
  return place
end

-- The ignorable jobs that would have to go to make room for this many, or nil if that would not be enough.
local function jobs_to_shed(origin, count, most)
  local excess, shed = backlog_of(origin.queue).total + count - most, {}
  if excess <= 0 then return shed end
  if origin.level == queues.IGNORABLE then return nil end
  local function consider(job)
    if job.state.attempt == 0 and #shed < excess then shed[#shed + 1] = job end
  end
  for _, other in ipairs(queues.of_queue(origin.queue)) do
    if other.level == queues.IGNORABLE and not other.forks then
      local last = math.min(excess + 20, 300)
      jobs.each(other, 'queued', call('LRANGE', other.queued, 0, last), {}, consider)
      jobs.each(other, 'scheduled', call('ZRANGE', other.scheduled, 0, last), {}, consider)
      if #shed == excess then return shed end
    end
  end
end

-- The last tenth of a queue is for holders of the token.
local function most_waiting(admission)
  local backlog = admission.backlog
  return admission.sender and math.max(backlog - math.ceil(backlog / 10), 1) or backlog
end

local function refusal_of(origin, count, admission)
  local sender = admission.sender
  if not is_published(origin.fn) then return {refused = 'removed'} end
  if room.is_past(sender and room.FOR_ANONYMOUS or room.FOR_POSTS) then return {refused = 'memory'} end
  if not jobs_to_shed(origin, count, most_waiting(admission)) then return {refused = 'backlog'} end
  return sender and require('senders').refusal(sender, admission.backlog)
end

function M.reserve(origin_name, count, admission, size)
  local sender = admission.sender
  return refusal_of(queues.origin(origin_name), count, admission)
    or sender and require('senders').charge(sender, 0, size) or 0
end

function M.release(sender, reserved)
  require('senders').add_debt(sender, -reserved)
end

-- Makes one job for each start, and returns the first. With no room in the queue, it makes none.
function M.accept(new_job, starts, most)
  local origin = queues.origin(new_job.origin)
  local shed = jobs_to_shed(origin, #starts, most)
  if not shed then return nil end
  for _, job in ipairs(shed) do
    lifecycle.skip(job, lifecycle.error_of('This job was skipped. Its queue was full, and it is ignorable.'))
    backlogs[origin.queue] = nil
  end
  local backlog, first = backlog_of(origin.queue), nil
  for _, start in ipairs(starts) do
    -- `now` is rounded down, and a job must never be early.
    local due = start.at or start.delay and now + start.delay + 1 or now
    local job = lifecycle.create(start.id, new_job, due, {})
    if due <= now then backlog.queued[origin.level] = (backlog.queued[origin.level] or 0) + 1 end
    backlog.total, first = backlog.total + 1, first or job
  end
  return first
end

-- The earlier post that this one repeats, and its job; or with no job, the reply that sends Python to the history.
-- A strict key answers for its job whatever became of it.
local function earlier_post(repeats)
  for _, wanted in ipairs(repeats.keys) do
    local post = call('GET', keys.repeats .. wanted.digest)
    if not post and not copies.is_fresh(repeats.as_of) and copies.key_may_have_left(wanted.digest) then
      return {as_of = now}
    end
    post = post and cjson.decode(post)
    local job = post and jobs.find(post.ids[1])
    local status = job and job.state.status
    if job and (wanted.strict or status == 'finished' or not record.ENDED[status]) then return post, job end
  end
end

-- A post that `dedupe` merged may bring a key of its own, which must go on leading to the same job.
local function remember(job, ids, repeats, is_merged)
  local digests = is_merged and attachments.listed(job.uid, 'repeats') or {}
  local known, post = #digests, cjson.encode({ids = ids, content = repeats.content})
  for _, wanted in ipairs(repeats.keys) do
    if not is_merged or not (wanted.lasts or known >= MOST_REPEAT_KEYS or tables.contains(digests, wanted.digest)) then
      digests[#digests + 1] = wanted.digest
      call('SET', keys.repeats .. wanted.digest, post)
      if wanted.lasts then call('PEXPIRE', keys.repeats .. wanted.digest, wanted.lasts) end
    end
  end
  if #digests == known then return end
  attachments.attach(job)
  record.save(job)
  call('HSET', keys.steps .. job.uid, 'repeats', table.concat(digests, ' '))
end

local function ids_of(starts)
  local ids = {}
  for i, start in ipairs(starts) do ids[i] = start.id end
  return ids
end

local function receipt(found, ids)
  found.ids = #ids > 1 and ids or nil
  return found
end

function M.post(new_job, starts, repeats, admission)
  local ids = ids_of(starts)
  local sent_before = call('EXISTS', keys.job .. ids[1]) == 1 and jobs.find(ids[1])
  if sent_before then return receipt(facts.of(sent_before), ids) end

  -- A repeat needs no room, and is not held against its sender.
  if repeats then
    local earlier, job = earlier_post(repeats)
    if earlier then
      if not job then return earlier end
      if earlier.content and earlier.content ~= repeats.content then return {refused = 'key'} end
      remember(job, earlier.ids, repeats, true)
      return receipt(facts.of(job), earlier.ids)
    end
  end
  local refusal = refusal_of(queues.origin(new_job.origin), #starts, admission)
  local job = not refusal and M.accept(new_job, starts, most_waiting(admission))
  if not job then return refusal or {refused = 'backlog'} end
  if admission.sender then
    require('senders').accepted(admission.sender, job, tables.size(new_job.rq), admission.sender.in_files)
  end
  if repeats then remember(job, ids, repeats, false) end
  return receipt(facts.with(job, {}, #starts == 1 and last_place(job.origin)), ids)
end

return M
