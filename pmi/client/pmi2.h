/* PMI-2, as Ramify's libpmi2.so.0 provides it. It has the binary interface of Slurm's libpmi2, and
 * ramify-libpmi(7) describes it. A length counts the NUL. */
#ifndef RAMIFY_PMI2_H
#define RAMIFY_PMI2_H

#ifdef __cplusplus
extern "C" {
#endif

#define PMI2_MAX_KEYLEN 64
#define PMI2_MAX_VALLEN 1024
#define PMI2_MAX_ATTRVALUE 1024
#define PMI2_ID_NULL (-1)
#define HAVE_PMIX_RING 1

#define PMI2_SUCCESS 0
#define PMI2_FAIL (-1)
#define PMI2_ERR_INIT 1
#define PMI2_ERR_NOMEM 2
#define PMI2_ERR_INVALID_ARG 3
#define PMI2_ERR_INVALID_KEY 4
#define PMI2_ERR_INVALID_KEY_LENGTH 5
#define PMI2_ERR_INVALID_VAL 6
#define PMI2_ERR_INVALID_VAL_LENGTH 7
#define PMI2_ERR_INVALID_LENGTH 8
#define PMI2_ERR_INVALID_NUM_ARGS 9
#define PMI2_ERR_INVALID_ARGS 10
#define PMI2_ERR_INVALID_NUM_PARSED 11
#define PMI2_ERR_INVALID_KEYVALP 12
#define PMI2_ERR_INVALID_SIZE 13
#define PMI2_ERR_OTHER 14

typedef struct MPID_Info {
  int handle;
  int pobj_mutex;
  int ref_count;
  struct MPID_Info* next;
  char* key;
  char* value;
} MPID_Info;

typedef struct PMI2_Connect_comm {
  int (*read)(void* buffer, int capacity, void* context);
  int (*write)(const void* buffer, int size, void* context);
  void* ctx;
  int isMaster;
} PMI2_Connect_comm_t;

int PMI2_Init(int* spawned, int* size, int* rank, int* appnum);
int PMI2_Initialized(void);
int PMI2_Finalize(void);
int PMI2_Abort(int flag, const char* message);

int PMI2_Job_GetId(char* job, int length);
int PMI2_Job_GetRank(int* rank);
int PMI2_Info_GetSize(int* size);
int PMI2_Job_Spawn(int count, const char* programs[], int argument_counts[],
                   const char** arguments[], const int ranks[], const int info_counts[],
                   const MPID_Info* infos[], int preput_count, const MPID_Info* preputs[],
                   char* job, int length, int errors[]);
int PMI2_Job_Connect(const char* job, PMI2_Connect_comm_t* connection);
int PMI2_Job_Disconnect(const char* job);

int PMI2_KVS_Put(const char* key, const char* value);
int PMI2_KVS_Fence(void);
/* `size` is negated if the value had to be cut. */
int PMI2_KVS_Get(const char* job, int source, const char* key, char* value, int length, int* size);
int PMIX_Ring(const char* value, int* position, int* size, char* left, char* right, int length);

int PMI2_Info_PutNodeAttr(const char* name, const char* value);
int PMI2_Info_GetNodeAttr(const char* name, char* value, int length, int* found, int waits);
int PMI2_Info_GetNodeAttrIntArray(const char* name, int* array, int capacity, int* count,
                                  int* found);
int PMI2_Info_GetJobAttr(const char* name, char* value, int length, int* found);
int PMI2_Info_GetJobAttrIntArray(const char* name, int* array, int capacity, int* count,
                                 int* found);

int PMI2_Nameserv_publish(const char* service, const MPID_Info* info, const char* port);
int PMI2_Nameserv_lookup(const char* service, const MPID_Info* info, char* port, int length);
int PMI2_Nameserv_unpublish(const char* service, const MPID_Info* info);

#ifdef __cplusplus
}
#endif

#endif
