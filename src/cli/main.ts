#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { CollectiveError } from '../errors/collective-error.js';
import { checkPlatform } from '../os/platform.js';
import { addDoctorCommand } from './doctor/command.js';
import { addPerfCommand } from './perf/command.js';
import { addRunCommand } from './run.js';
import { addStatusCommand } from './status/command.js';

const USAGE_ERROR = 2;

const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));

const program = new Command('tsccl')
  .description(description)
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError('(add --help for usage)')
  .hook('preAction', () => checkPlatform())
  .exitOverride();
addRunCommand(program);
addPerfCommand(program);
addDoctorCommand(program);
addStatusCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
  } else if (error instanceof CollectiveError) {
    console.error(`error: ${error.message}`);
    process.exitCode = error.code === 'InvalidArgument' ? USAGE_ERROR : 1;
  } else {
    throw error;
  }
}
