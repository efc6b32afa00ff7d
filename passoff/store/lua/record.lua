-- Reads and writes a job's hash, whose fields model/record.py declares. A batch reads each job once.
--
-- Jobs with the same origin, config and state are alike, and most jobs of a burst are. One job may stand for such a
-- set, whose `ids` it then holds, so that the set is started or finished by one call and its state packed once.
local batch = require('batch')
local clock = require('clock')
local copies = require('copies')
local keys = require('keys')
local queues = require('queues')

local call = batch.call
local M = {}

M.ENDED = {finished = true, failed = true, canceled = true, skipped = true}
local ADOPTABLE = {queued = true, scheduled = true, deferred = true, canceled = true}

local jobs = {}

local function try(decode, text)
  local ok, value = pcall(decode, text)
  return ok and type(value) == 'table' and value
end

-- The jobs of one function mostly have the same config, so this is seldom more than a look-up.
local decode_config = batch.memoize(function(text) return try(cjson.decode, text) end)

-- Every field is named here, since Lua builds a table anew whenever it outgrows its size.
function M.new(id, origin, config_text, state, rq_status, created_at, enqueued_at, state_text)
  local config = decode_config(config_text)
  local job = {
    id = id, ids = {id}, key = keys.job .. id, uid = config.uid or id, origin = origin,
    config = config, config_text = config_text, state = state, state_text = state_text,
    rq_status = rq_status, created_at = created_at, enqueued_at = enqueued_at or '',
    last = false, unsaved_meta = false, is_dirty = false, is_repeat = false,
  }
  jobs[id] = job
  return job
end

-- The status that RQ should show.
function M.rq_status(state)
  local status = state.status
  return status == 'skipped' and 'canceled' or state.why == 'stopped' and 'stopped' or status
end

-- For how long an ended job is kept.
function M.keep(job)
  return job.state.status ~= 'finished' and job.config.keep_failed or job.config.keep
end

function M.secrets_keep(job)
  return job.config.secrets_keep or job.state.secrets_keep
end

-- Until when an ended job's secrets are kept.
function M.secrets_over(job)
  local state = job.state
  local may_run_again = state.status == 'failed' or state.status == 'canceled' or state.problem
  return state.since + (may_run_again and M.secrets_keep(job) or 0)
end

local function read(id, ...)
  return call('HMGET', keys.job .. id, 'status', 'origin', 'created_at', 'enqueued_at', 'passoff', 'passoff:state', ...)
end

local function build(id, fields)
  local status, origin, created_at, enqueued_at, config_text, state_text = unpack(fields, 1, 6)
  local state = state_text and try(cmsgpack.unpack, state_text)
  if not (state and state.status and origin and created_at and config_text and decode_config(config_text)) then
    return nil
  end
  -- `save()` on the caller's copy of a job that has been moved writes the earlier origin back.
  local moved = decode_config(config_text).moved
  if moved and origin == moved[1] then origin = moved[2] end
  return M.new(id, queues.origin(origin), config_text, state, status, created_at, enqueued_at, state_text)
end

-- Stock `enqueue` writes over any job that has the same id, but for Passoff's fields.
local function is_overwritten(job)
  if job.config.created_at then return job.config.created_at ~= job.created_at end
  local state = job.state
  return state.since and job.rq_status ~= M.rq_status(state) and clock.parse(job.created_at) / 1000 > state.since + 2
end

-- Returns the job and then the values of any further fields, from the seventh place of a list on.
-- A stray is a job that stock RQ made and Passoff has yet to adopt. For one of those, this returns nil and true.
function M.load(id, ...)
  local job = jobs[id]
  if job and not ... then return job end
  local fields = read(id, ...)
  job = job or build(id, fields)
  if job and not is_overwritten(job) then return job, fields end
  jobs[id] = nil
  return nil, ADOPTABLE[fields[1]] and fields[2] and string.find(fields[3] or '', '^%d[%d:.TZ-]+$') and true or false
end

function M.is_stray(id)
  return select(2, M.load(id)) == true
end

-- The job that a stray has written over, if there was one.
function M.load_overwritten(id)
  local job = build(id, read(id))
  jobs[id] = nil
  return job
end

-- Whether the job may stand for others. One that has anything of its own to see to may not.
function M.can_stand_for_others(job)
  local state, config = job.state, job.config
  return not (config.uid or config.fork or config.callback or config.on_end or config.closes or config.turns)
    and not (state.stale or state.published or state.shares or state.cleanup or state.waits or config.caller)
end

-- `fields` start with the other job's `status`, `passoff` and `passoff:state`.
function M.is_alike(job, fields)
  return fields[3] == job.state_text and fields[2] == job.config_text and fields[1] == job.rq_status
end

function M.add_to_set(job, id)
  job.ids[#job.ids + 1] = id
  jobs[job.id], jobs[id] = nil, nil
end

-- Writes the job's state, with any other fields and values, in one command.
function M.save(job, ...)
  local state_text, meta = cmsgpack.pack(job.state), job.unsaved_meta
  for _, id in ipairs(job.ids) do
    if meta then
      call('HSET', keys.job .. id, 'passoff:state', state_text, 'meta', meta, ...)
    else
      call('HSET', keys.job .. id, 'passoff:state', state_text, ...)
    end
  end
  if M.ENDED[job.state.status] and not job.origin.forks then copies.changed(job.ids) end
  job.state_text, job.unsaved_meta, job.is_dirty = state_text, false, false
end

-- Tells whoever watches the job, or a job that has called it.
function M.announce(job)
  batch.announce(keys.changes, table.concat(job.ids, ' '))
  if job.config.caller then batch.announce(keys.changes, table.concat(job.config.caller.ids, ' ')) end
end

function M.delete(job)
  call('UNLINK', job.key, keys.results .. job.id)
  jobs[job.id] = nil
end

-- After an error, what the batch has read may not be what Redis holds.
function M.forget_all()
  jobs = {}
end

return M
