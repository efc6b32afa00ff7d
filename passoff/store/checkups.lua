-- Looking at one job.
local batch = require('batch')
local facts = require('facts')
local jobs = require('jobs')
local keys = require('keys')

local M = {}

function M.look(id, brief)
  local job, is_stray = jobs.find(id)
  if not job or job.origin.forks then return is_stray and 'stray' end
  local found = facts.of(job)
  if brief then found.result, found.data = nil, nil end
  return found
end

function M.output(uid, filename)
  return batch.call('HGET', keys.steps .. uid, 'file:' .. filename)
end

return M
