package main

// commands lists every command, in the order that help shows them.
func commands() []command {
	return []command{
		demoCommand(),

		cqIndexCommand(),
		cqQueuesCommand(),
		cqPullCommand(),
		cqDumpCommand(),
		cqExpireCommand(),

		mqPublishCommand(),
		mqTailCommand(),
		mqQueuesCommand(),
		mqLagCommand(),

		binlogLoadCommand(),
		binlogLogsCommand(),
		binlogReadCommand(),
		binlogStateCommand(),
		binlogRetainCommand(),
		binlogCursorsCommand(),
		binlogDropCursorCommand(),
		binlogExportCommand(),
		binlogServeCommand(),
		binlogCloneCommand(),

		getCommand(),
		scanCommand(),

		statsCommand(),
		checkCommand(),
		compactCommand(),
		backupCommand(),
		salvageCommand(),
		inspectCommand(),
		versionCommand(),
	}
}
