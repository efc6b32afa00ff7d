-- Taking jobs: the pop, the lease and the status at once.
local function begin_serving(op)
  local names = {}
  for fn in pairs(op.functions) do
    names[#names + 1] = fn
    call('HSET', key.serves .. fn, op.holder, cjson.encode(op.filter))
  end
  call('HSET', key.holder .. op.holder, 'serves', cjson.encode(names))
end

local function head_of(line)
  local head = call('ZRANGE', key.line .. line.name, 0, 0, 'WITHSCORES')
  line.head, line.ticket = head[1], tonumber(head[2])
end

-- A job that waits for its forks is running, and so is one whose code has yet to stop.
local function running(fn)
  return call('ZCARD', index(fn, 'started')) + call('ZCARD', index(fn, 'deferred')) + call('SCARD', key.lingering .. fn)
end

local function open_lines(op)
  local lines = {}
  for _, line in ipairs(all_lines()) do
    local options = op.functions[line.fn]
    if options and watches(op.filter, line.queue) and not is_paused(line.queue) then
      line.alone = line.alone or options.isolate
      -- A share and no more, so that a burst spreads over the workers. A worker with room asks again at once.
      line.share = math.ceil(call('ZCARD', key.line .. line.name) / math.max(call('HLEN', key.serves .. line.fn), 1))
      line.cap = not line.forks and options.concurrency
      head_of(line)
      lines[#lines + 1] = line
    end
  end
  return lines
end

-- The most urgent level; in it, the queue whose turn it is; in that, the oldest job.
local function best_line(op, lines, last_queue)
  local best
  local function before(a, b)
    if a.level ~= b.level then return a.level < b.level end
    if a.queue == b.queue then return a.ticket < b.ticket end
    if (a.queue > last_queue) ~= (b.queue > last_queue) then return a.queue > last_queue end
    return a.queue < b.queue
  end
  for _, line in ipairs(lines) do
    local fits = line.head and (op.processes > 0 or not line.alone) and not (line.cap and running(line.fn) >= line.cap)
    if fits and (not best or before(line, best)) then best = line end
  end
  return best
end

local function step_of(meta)
  return tonumber(string.match(meta, '^{"current_step":%s*(%d+)')) or 0
end

-- Whether the code of an earlier attempt, or of one of its forks, may still be running.
local function lingers(job)
  for _, id in ipairs(call('SMEMBERS', key.lingering .. job.fn)) do
    if id == job.id or string.sub(id, 1, #job.id + 1) == job.id .. '-' then return true end
  end
end

-- Starts the job at the head of the line, unless something is in its way.
local function take(op, line, worker, execution)
  local job = load(line.head)
  if not job then
    -- Deleted with RQ's own tools.
    leave_line(line.name, line.head)
    call('ZREM', index(line.fn, 'queued'), line.head)
    count_backlog(line, -1)
    vanished(line.head)
    return false
  end
  if job.stale and job.stale <= now then
    skip_as_stale(job)
    return false
  end
  vacate(job)
  if ends_if_canceled_in_rq(job) then return false end
  if job.attempt > 0 and lingers(job) then
    schedule(job, now + 250, 'lingering')
    return false
  end
  job.first_step = job.attempt > 0 and step_of(call('HGET', key.job .. job.id, 'meta')) or 0
  job.capped = line.cap and true or nil
  start(job, op.holder, worker, execution)
  return job
end

local function parcel(job)
  local fields = call('HMGET', key.job .. job.id, 'data', 'meta', 'passoff:data')
  local again = job.attempt > 1
  return {
    job = job, payload = fields[1], meta = fields[2], data = fields[3],
    steps = again and call('HGETALL', key.steps .. job.id) or {},
    logged = again and call('LLEN', key.log .. job.id) or 0,
  }
end

local function take_some(op, worker, execution, last_queue)
  local jobs, lines, more = {}, open_lines(op), false
  for _ = 1, 1000 do
    local line = best_line(op, lines, last_queue)
    more = line ~= nil
    if not line or line.share == 0 or #jobs == op.room then break end
    local job = take(op, line, worker, execution)
    if job then
      jobs[#jobs + 1], line.share, last_queue = job, line.share - 1, line.queue
      if line.alone then op.processes = op.processes - 1 end
    end
    head_of(line)
  end
  return jobs, last_queue, more
end

-- A holder numbers its claims. One that is sent again gets the same jobs, and one that arrives late gets none.
function ops.claim(op)
  local holder = as_map(call('HGETALL', key.holder .. op.holder))
  if not holder.since then return false end
  if op.serving and not holder.serves then begin_serving(op) end
  if not op.serving then stop_serving(op.holder) end
  promote()

  local execution, last, jobs, more = op.holder .. '-' .. op.number, tonumber(holder.claim) or 0, {}, false
  if op.number == last then
    for _, id in ipairs(cjson.decode(holder.claimed)) do
      local job = load(id)
      if job and job.execution == execution then jobs[#jobs + 1] = job end
    end
  elseif op.number > last and op.room > 0 then
    local queue
    jobs, queue, more = take_some(op, holder.worker, execution, holder.queue or '')
    local ids = {}
    for i, job in ipairs(jobs) do ids[i] = job.id end
    call('HSET', key.holder .. op.holder, 'claim', op.number, 'claimed', cjson.encode(ids), 'queue', queue)
  end

  for i, job in ipairs(jobs) do jobs[i] = parcel(job) end
  local next_due = call('ZRANGE', key.due, 0, 0, 'WITHSCORES')[2]
  return {
    jobs = jobs, more = more, since = holder.since, next_due = next_due and next_due - now,
    revoked = call('ZRANGE', key.revoked .. op.holder, 0, -1),
  }
end
