/* What holds for the whole process, whatever the command. */
#pragma once

/* Forbids core dumps, and makes the libraries wipe what they free. Call it before anything else. */
void process_begin(void);
void process_end(void);
