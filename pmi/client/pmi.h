/* PMI-1, as Ramify's libpmi.so.0 provides it. It has the binary interface of Slurm's libpmi, and
 * ramify-libpmi(7) describes it. A length counts the NUL. */
#ifndef RAMIFY_PMI_H
#define RAMIFY_PMI_H

#ifdef __cplusplus
extern "C" {
#endif

#define PMI_SUCCESS 0
#define PMI_FAIL (-1)
#define PMI_ERR_INIT 1
#define PMI_ERR_NOMEM 2
#define PMI_ERR_INVALID_ARG 3
#define PMI_ERR_INVALID_KEY 4
#define PMI_ERR_INVALID_KEY_LENGTH 5
#define PMI_ERR_INVALID_VAL 6
#define PMI_ERR_INVALID_VAL_LENGTH 7
#define PMI_ERR_INVALID_LENGTH 8
#define PMI_ERR_INVALID_NUM_ARGS 9
#define PMI_ERR_INVALID_ARGS 10
#define PMI_ERR_INVALID_NUM_PARSED 11
#define PMI_ERR_INVALID_KEYVALP 12
#define PMI_ERR_INVALID_SIZE 13
#define PMI_ERR_INVALID_KVS 14

#define PMI_FALSE 0
#define PMI_TRUE 1
typedef int PMI_BOOL;

typedef struct PMI_keyval_t {
  char* key;
  char* val;
} PMI_keyval_t;

int PMI_Init(int* spawned);
int PMI_Initialized(PMI_BOOL* initialized);
int PMI_Finalize(void);
int PMI_Abort(int exit_code, const char* message);
int PMI_Barrier(void);

int PMI_Get_rank(int* rank);
int PMI_Get_size(int* size);
int PMI_Get_universe_size(int* size);
int PMI_Get_appnum(int* appnum);
int PMI_Get_id(char* id, int length);
int PMI_Get_kvs_domain_id(char* id, int length);
int PMI_Get_id_length_max(int* length);
/* A clique is the ranks of one host. */
int PMI_Get_clique_size(int* size);
int PMI_Get_clique_ranks(int* ranks, int count);

int PMI_KVS_Get_my_name(char* kvs, int length);
int PMI_KVS_Get_name_length_max(int* length);
int PMI_KVS_Get_key_length_max(int* length);
int PMI_KVS_Get_value_length_max(int* length);
int PMI_KVS_Create(char* kvs, int length);
int PMI_KVS_Destroy(const char* kvs);
int PMI_KVS_Put(const char* kvs, const char* key, const char* value);
int PMI_KVS_Commit(const char* kvs);
int PMI_KVS_Get(const char* kvs, const char* key, char* value, int length);
/* The key is empty after the last pair. */
int PMI_KVS_Iter_first(const char* kvs, char* key, int key_length, char* value, int value_length);
int PMI_KVS_Iter_next(const char* kvs, char* key, int key_length, char* value, int value_length);

int PMI_Publish_name(const char* service, const char* port);
int PMI_Unpublish_name(const char* service);
/* `port` must have room for any value. */
int PMI_Lookup_name(const char* service, char* port);
int PMI_Spawn_multiple(int count, const char* programs[], const char** arguments[],
                       const int ranks[], const int info_counts[], const PMI_keyval_t* infos[],
                       int preput_count, const PMI_keyval_t preputs[], int errors[]);

int PMI_Parse_option(int count, char* arguments[], int* parsed, PMI_keyval_t** pairs, int* size);
int PMI_Args_to_keyval(int* count, char* (*arguments)[], PMI_keyval_t** pairs, int* size);
int PMI_Free_keyvals(PMI_keyval_t pairs[], int size);
int PMI_Get_options(char* text, int* length);

#ifdef __cplusplus
}
#endif

#endif
