/* The programs around the plugin on Windows. The first argument says which to be. */
#include <stdio.h>
#include <string.h>
#include <windows.h>

static HANDLE start(char *line, HANDLE output) {
    STARTUPINFOA streams = {.cb = sizeof streams, .dwFlags = STARTF_USESTDHANDLES};
    PROCESS_INFORMATION child;
    streams.hStdOutput = streams.hStdError = output;
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &streams, &child)) {
        fprintf(stderr, "cannot start %s\n", line);
        ExitProcess(1);
    }
    return child.hProcess;
}

/* As client-go: runs a command line, and reads its pipe until every writer has closed it. */
static int client(char *line) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE reader, writer;
    char buffer[4096];
    DWORD length, status;
    CreatePipe(&reader, &writer, &inherited, 0);
    HANDLE child = start(line, writer);
    CloseHandle(writer);
    while (ReadFile(reader, buffer, sizeof buffer, &length, NULL)) {
        fwrite(buffer, 1, length, stdout);
    }
    WaitForSingleObject(child, INFINITE);
    GetExitCodeProcess(child, &status);
    return status;
}

/* As a browser or an agent: stays for as long as the file `stay` does. */
static int agent(void) {
    while (GetFileAttributesA("stay") != INVALID_FILE_ATTRIBUTES) {
        Sleep(100);
    }
    return 0;
}

/* As a password manager: leaves an agent behind, and prints a secret. */
static int vault(char *secret) {
    char line[] = "peer.exe agent";
    start(line, NULL);
    puts(secret);
    return 0;
}

static volatile LONG is_interrupted;

static BOOL WINAPI note_interrupt(DWORD event) {
    (void)event;
    return is_interrupted = TRUE;
}

/* As OpenTofu: takes its time to stop after Ctrl-C. */
static int tool(void) {
    SetConsoleCtrlHandler(note_interrupt, TRUE);
    puts("working");
    fflush(stdout);
    while (!is_interrupted) {
        Sleep(20);
    }
    Sleep(1000);
    return 7;
}

int main(int count, char **words) {
    if (count == 3) {
        return strcmp(words[1], "client") == 0 ? client(words[2]) : vault(words[2]);
    }
    return count == 2 && strcmp(words[1], "agent") == 0 ? agent() : tool();
}
