-- Taking jobs, a set at a time: the pop, the lease and the status at once.
local batch = require('batch')
local clock = require('clock')
local facts = require('facts')
local jobs = require('jobs')
local keys = require('keys')
local lifecycle = require('lifecycle')
local queues = require('queues')
local record = require('record')
local tables = require('tables')
local tally = require('tally')

local call, now = batch.call, clock.now
local M = {}

local MOST_STRAYS, MOST_REVOKED = 200, 1000
local BEHIND_ONE_ALONE = 20
local MOST_BYTES = 2 * tables.PAGE

local function load(id)
  return record.load(id, 'data', 'meta', 'passoff:data')
end

-- A set in the reply is an origin, a config, a state, and five values for each job.
local function new_set(claim, job)
  local members = {}
  claim.sets[#claim.sets + 1] = {job.origin.name, job.config_text, job.state, members}
  return members
end

local function hand_out(claim, members, id, created_at, data, meta, published)
  local at = #members
  members[at + 1], members[at + 2], members[at + 3] = id, created_at, data
  members[at + 4], members[at + 5] = facts.bounded_meta(meta), published
  claim.ids[#claim.ids + 1], claim.count = id, claim.count + 1
  claim.size = claim.size + #(data or '') + #(members[at + 4] or '') + #(published or '')
end

-- The jobs whose earlier attempt, or one of whose forks, may still run. A fork's id starts with its parent's uid.
local lingering_of = batch.memoize(function(fn)
  local found = {}
  for _, id in ipairs(call('SMEMBERS', keys.lingering .. fn)) do
    found[id], found[string.sub(id, 1, 32)] = true, true
  end
  return found
end)

local function lingers(job)
  local closes = job.config.closes
  local found = job.state.attempt > 0 and not job.state.parked and lingering_of(job.origin.fn)
  return found and (found[job.id] or found[job.uid] or closes and (found[closes.parent] or found[closes.uid]))
end

-- A source reads ahead in one origin's list. What it has `taken` leaves the list in one command.
local function trim(source)
  if source.taken > 0 then call('LTRIM', source.origin.queued, source.taken, -1) end
  source.ids, source.taken, source.head = nil, 0, nil
end

-- The source's next id, with its job and fields if it has any.
local function head_of(source)
  if source.head == nil then
    if source.ids and source.taken == #source.ids then trim(source) end
    source.ids = source.ids or call('LRANGE', source.origin.queued, 0, source.ahead - 1)
    local id = source.ids[source.taken + 1]
    source.head = id and {id, load(id)} or false
  end
  return source.head
end

local function open_sources(claim, turn)
  local sources = {}
  for _, wanted in ipairs(turn.sources) do
    local origin = queues.origin(wanted.origin)
    local source = {origin = origin, isolate = wanted.isolate, taken = 0, due = jobs.promote(origin, claim.strays)}
    source.length = queues.is_paused(origin.queue) and 0 or call('LLEN', origin.queued)
    if source.length > 0 then
      -- Claim at most 1/N of the backlog, so that a burst spreads over N workers. One with room asks again at once.
      source.share = math.ceil(source.length / math.max(call('HLEN', keys.serves .. origin.fn), 1))
      source.ahead = math.min(source.share, math.ceil(turn.most / #turn.sources))
      if wanted.concurrency and not origin.forks then
        claim.capped[origin.fn] = claim.capped[origin.fn] or {room = wanted.concurrency - queues.running(origin.fn)}
        source.cap = claim.capped[origin.fn]
      end
    end
    sources[#sources + 1] = source
  end
  return sources
end

local function is_open(claim, source)
  return source.length > 0 and (not source.cap or source.cap.room > 0) and (claim.processes > 0 or not source.isolate)
end

-- Functions that share a queue are served first in, first out between them. Also returns when the runner-up came.
local function earliest(claim, sources)
  local best, best_at, next_at
  for _, source in ipairs(sources) do
    local head = is_open(claim, source) and head_of(source)
    local at = head and (head[2] and head[2].enqueued_at or '')
    if at and (not best or at < best_at) then
      best, best_at, next_at = source, at, best_at
    elseif at and (not next_at or at < next_at) then
      next_at = at
    end
  end
  return best, next_at
end

-- A job that needs a process of its own goes to a worker's supervisor, and any other to a shared process.
local function is_for_another(claim, source, job)
  return not job.state.parked and (source.isolate or job.state.alone or false) ~= claim.alone
end

local function has_room_for(claim, state)
  if state.parked then return true end
  return (not claim.alone or claim.processes > 0)
    and (not state.among or claim.suspects < math.min(state.among, claim.among))
end

local function can_start(claim, source, job)
  local state = job and job.state
  return job and job.rq_status == 'queued' and state.status == 'queued' and job.origin == source.origin
    and not (state.stale and state.stale <= now) and not lingers(job)
    and not is_for_another(claim, source, job) and has_room_for(claim, state)
end

local function first_step(meta)
  local ok, decoded = pcall(cjson.decode, facts.bounded_meta(meta))
  return ok and type(decoded) == 'table' and tonumber(decoded.current_step) or nil
end

-- How many more jobs the source may give in this turn.
local function room_in(claim, source, last)
  local cap, processes = source.cap and source.cap.room, source.isolate and claim.processes
  return math.min(last - claim.count, source.share, #source.ids - source.taken, cap or last, processes or last)
end

-- Adds the new jobs that follow this one and are like it, and returns when each was created.
local function add_followers(claim, source, job, members, most, before)
  local created, seen = {job.created_at}, {[job.id] = true}
  for index = source.taken + 2, source.taken + most do
    local id = source.ids[index]
    if seen[id] or claim.size >= MOST_BYTES then break end
    local fields = call('HMGET', keys.job .. id, 'status', 'passoff', 'passoff:state', 'created_at', 'data', 'meta')
    if not record.is_alike(job, fields) or before and fields[4] > before then break end
    seen[id], created[#created + 1] = true, fields[4]
    record.add_to_set(job, id)
    hand_out(claim, members, id, fields[4], fields[5], fields[6], false)
  end
  return created
end

local function hand_out_with_followers(claim, source, last, before)
  local _, job, fields = unpack(source.head)
  local state, members, most = job.state, new_set(claim, job), room_in(claim, source, last)
  hand_out(claim, members, job.id, job.created_at, unpack(fields, 7, 9))
  if state.attempt == 0 and not job.origin.forks then
    local is_new = not state.since and record.can_stand_for_others(job)
    local queued_at = is_new and add_followers(claim, source, job, members, most, before) or {job.enqueued_at}
    tally.first_starts(job.origin.fn, queued_at)
  end
end

local function start(claim, source, last, before)
  local _, job, fields = unpack(source.head)
  local state = job.state
  if state.attempt > 0 then state.first_step = first_step(fields[8]) end
  state.capped = source.cap and true
  if state.parked then
    require('parking').resume(job)
    claim.count = claim.count + 1
  else
    hand_out_with_followers(claim, source, last, before)
    lifecycle.start(job, claim.execution)
    if claim.alone then claim.processes = claim.processes - #job.ids end
    if state.among then claim.suspects, claim.among = claim.suspects + 1, math.min(claim.among, state.among) end
  end
  local count = #job.ids
  source.taken, source.length, source.share = source.taken + count, source.length - count, source.share - count
  source.head = nil
  if source.cap then source.cap.room = source.cap.room - count end
end

-- Deals with a head that cannot start, so that it blocks nothing.
local function clear_head(claim, source, id, is_stray)
  local origin = source.origin
  if is_stray then
    for _, other in ipairs(call('LRANGE', origin.queued, 0, MOST_STRAYS - 1)) do
      if record.is_stray(other) then claim.strays[#claim.strays + 1] = other end
    end
    source.has_strays, source.length = true, 0
    return
  end
  jobs.each(origin, 'queued', {id}, claim.strays, function(job)
    if job.state.stale and job.state.stale <= now then
      lifecycle.skip_as_stale(job)
    elseif is_for_another(claim, source, job) then
      source.is_blocked = true
    elseif not can_start(claim, source, job) then
      local why = lingers(job) and 'lingering' or 'alone'
      lifecycle.vacate(job)
      lifecycle.schedule(job, now + (why == 'alone' and 1000 or 250), why)
    end
  end)
  source.length = source.is_blocked and 0 or call('LLEN', origin.queued)
end

-- Returns whether the queue has more that this process could take.
local function take_turn(claim, turn, room)
  local sources, last = open_sources(claim, turn), math.min(claim.count + turn.most, room)
  while claim.count < last and claim.size < MOST_BYTES do
    local source, before = earliest(claim, sources)
    if not source or source.share == 0 then break end
    local id, job, fields = unpack(source.head, 1, 3)
    if can_start(claim, source, job) then
      start(claim, source, last, before)
    else
      for _, each in ipairs(sources) do trim(each) end
      clear_head(claim, source, id, fields == true)
      if batch.is_spent() then break end
    end
  end
  local has_more = false
  for _, source in ipairs(sources) do
    trim(source)
    local is_ready = source.has_strays or source.length > 0 and (not source.cap or source.cap.room > 0)
    local wait = is_ready and 0 or source.due and source.due - now or false
    if source.is_blocked and not claim.alone then
      claim.for_supervisor[#claim.for_supervisor + 1], wait = source.origin.name, BEHIND_ONE_ALONE
    end
    claim.waits[#claim.waits + 1] = {source.origin.name, wait}
    has_more = has_more or source.has_strays or is_open(claim, source)
  end
  return has_more
end

local function take(claim, turns, room)
  local level_with_more
  for _, turn in ipairs(turns) do
    local level = queues.origin(turn.sources[1].origin).level
    if claim.count == room or level_with_more and level > level_with_more then return end
    if take_turn(claim, turn, room) then level_with_more = level end
  end
end

-- How many attempts these leases hold, and how many of those wait for a slot.
local function count_held(leases)
  local held, waiting = 0, 0
  for lease in string.gmatch(leases, '%S+') do
    held, waiting = held + call('ZCARD', keys.held .. lease), waiting + require('parking').count_resumed(lease)
  end
  return held, waiting
end

-- A process numbers its claims. One that is sent again gets the same jobs, and one that arrives late gets none.
function M.claim(lease, number, room, terms, turns)
  local key = keys.lease .. lease
  local since, last, siblings = unpack(call('HMGET', key, 'since', 'claim', 'siblings'))
  if not since then return false end
  local claim = {
    execution = lease .. '-' .. number, size = 0, count = 0,
    alone = terms.processes ~= nil, processes = terms.processes or 0, suspects = terms.suspects, among = terms.among,
    capped = {}, ids = {}, sets = {}, waits = {}, strays = {}, for_supervisor = {},
  }
  local beside, waiting = count_held(siblings or '')
  local free = beside > 0 and math.max(terms.slots - beside - call('ZCARD', keys.held .. lease), 0) or room
  last = tonumber(last) or 0
  if number == last then
    for id in string.gmatch(call('HGET', key, 'claimed'), '%S+') do
      local job, fields = load(id)
      if job and job.state.execution == claim.execution then
        hand_out(claim, new_set(claim, job), id, job.created_at, unpack(fields, 7, 9))
      end
    end
  elseif number > last then
    take(claim, turns, math.min(room, free))
    if #claim.ids > 0 then call('HSET', key, 'claim', number, 'claimed', table.concat(claim.ids, ' ')) end
  end
  return {
    sets = claim.sets, waits = claim.waits, strays = claim.strays, for_supervisor = claim.for_supervisor, since = since,
    beside = beside - waiting, is_crowded = free < room and claim.count == free,
    revoked = call('ZRANGE', keys.revoked .. lease, 0, MOST_REVOKED - 1), resumed = require('parking').resumed(lease),
  }
end

-- Stock RQ announces nothing, so workers also look for themselves.
function M.survey(functions)
  local served, waits = {}, {}
  for _, fn in ipairs(functions) do served[fn] = true end
  for _, key in ipairs(call('SMEMBERS', keys.queues)) do
    local name = string.sub(key, #keys.queue + 1)
    if served[string.match(name, '^[%w_-]+')] then
      local due = call('LLEN', key) > 0 and now or queues.next_due(queues.origin(name))
      if due then waits[#waits + 1] = {name, due - now} end
    end
  end
  return waits
end

return M
