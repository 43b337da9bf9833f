AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: lakereflex turns files and Delta tables in S3 into tables in Glue.

# The SAM CLI expands YAML's aliases, which CloudFormation itself does not read. They stand in place of Fn::ForEach,
# under which a stack that is updated with its existing template keeps its old parameters.
Metadata:
  cfn-lint:
    config:
      ignore_checks: [W1100, W1101]

Parameters:
  SourceBucket:
    Type: String
    Default: ""
    Description: The bucket that JSON or delimited text lands in. An existing one must send its events to EventBridge. Empty converts nothing.
  SourcePrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/].*/)?$
    Description: The folder above all of the config's sources, such as raw/. Empty is the whole bucket.
  CreateSourceBucket:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to make the source bucket, which then triggers the function directly.
  LakeBucket:
    Type: String
    Default: ""
    Description: The existing bucket that holds the converted tables. It may be the source bucket.
  LakePrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/].*/)?$
    Description: The folder above all of the config's targets, such as lake/. Empty is the whole bucket.
  SyncBucket:
    Type: String
    Default: ""
    Description: The existing bucket that holds the Delta and Iceberg tables. It must send its events to EventBridge. Empty publishes none.
  SyncPrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/*][^*]*/)?$
    Description: The folder above all of the config's [[sync]] locations and their manifests. Empty is the whole bucket.
  SyncSchedule:
    Type: String
    Default: cron(0 * * * ? *)
    Description: When to publish the tables that wait for the schedule, catch up on the others, and delete old copies.
  SyncReadFrom:
    Type: CommaDelimitedList
    Default: ""
    Description: ARNs for the config's read_from folders outside SyncPrefix, such as arn:aws:s3:::other/shared/*.
  SyncDatabase:
    Type: String
    Default: ""
    Description: A second Glue database, which holds Iceberg tables that the config names as glue_table. It is only read.
  CrawlBucket:
    Type: String
    Default: ""
    Description: The existing bucket in which to find tables. It must send its events to EventBridge. Empty crawls nothing.
  CrawlPrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/].*/)?$
    Description: The folder above all of the config's [[crawl]] roots. Empty is the whole bucket.
  PartitionsBucket:
    Type: String
    Default: ""
    Description: The existing bucket that holds the [[partitions]] tables. It must send its events to EventBridge.
  PartitionsPrefix:
    Type: String
    Default: ""
    AllowedPattern: ^([^/].*/)?$
    Description: The folder above all of those tables. Empty is the whole bucket.
  PartitionsDatabase:
    Type: String
    Default: ""
    AllowedPattern: ^[a-z0-9_*-]*$
    Description: Another Glue database that holds [[partitions]] tables. It may end in *.
  SweepSchedule:
    Type: String
    Default: rate(15 minutes)
    Description: When to catch up on missed events, compact and tidy.
  SweepRequests:
    Type: Number
    Default: 20000
    MinValue: 1000
    Description: After so many S3 requests a sweep begins no more work, and leaves the rest to the next.
  SweepSince:
    Type: String
    Default: ""
    Description: Sweeps leave older sources to backfill, as in 2027-01-04T00:00:00Z. Empty is an hour before a sweep first sees the source.
  SweepSilenceHours:
    Type: Number
    Default: 1
    MinValue: 1
    MaxValue: 168
    Description: After so many whole hours with no finished sweep, an alarm rings. Keep it above SweepSchedule's longest gap.
  SourceAccount:
    Type: String
    Default: ""
    AllowedPattern: ^([0-9]{12})?$
    Description: Another account that owns the buckets that are read, and forwards their events to this account's default bus.
  CatalogAccount:
    Type: String
    Default: ""
    AllowedPattern: ^([0-9]{12})?$
    Description: The account whose Glue catalog is used. Empty is this one.
  SourceKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The KMS keys of objects that are only read.
  LakeKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The default KMS keys of the buckets that are written to, which are the lake, sync, crawl and config buckets.
  AlarmTopic:
    Type: String
    Default: ""
    Description: The ARN of an SNS topic that the alarms notify.
  ConfigBucket:
    Type: String
    Description: The bucket that holds the config.
  ConfigKey:
    Type: String
    Default: lakereflex.toml
  Database:
    Type: String
    Default: lake
    AllowedPattern: ^[a-z0-9_-]+$
    Description: The Glue database that the config names. The functions create it if it is missing.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: It must be the one that sam build was given.
  MemorySize:
    Type: Number
    Default: 1769
    MinValue: 512
    MaxValue: 10240
    Description: In MB. Lambda gives one processor for each 1,769.
  MaximumConcurrency:
    Type: Number
    Default: 20
    MinValue: 2
    MaxValue: 1000
    Description: How many functions each queue may run at once.

Rules:
  ConvertingNeedsALake:
    RuleCondition: !Not [!Equals [!Ref SourceBucket, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref LakeBucket, ""]]
        AssertDescription: SourceBucket needs a LakeBucket.
  SomethingToDo:
    Assertions:
      - Assert: !Or
          - !Not [!Equals [!Ref SourceBucket, ""]]
          - !Not [!Equals [!Ref SyncBucket, ""]]
          - !Not [!Equals [!Ref CrawlBucket, ""]]
          - !Not [!Equals [!Ref PartitionsBucket, ""]]
        AssertDescription: Give at least one of SourceBucket, SyncBucket, CrawlBucket and PartitionsBucket.

Conditions:
  Converts: !And [!Not [!Equals [!Ref SourceBucket, ""]], !Not [!Equals [!Ref LakeBucket, ""]]]
  MakesBucket: !And [!Condition Converts, !Equals [!Ref CreateSourceBucket, "true"]]
  UsesQueue: !And [!Condition Converts, !Equals [!Ref CreateSourceBucket, "false"]]
  Syncs: !Not [!Equals [!Ref SyncBucket, ""]]
  Writes: !Or [!Condition Converts, !Condition Syncs]
  ReadsElsewhere: !Not [!Equals [!Join ["", !Ref SyncReadFrom], ""]]
  HasSyncDatabase: !Not [!Equals [!Ref SyncDatabase, ""]]
  Crawls: !Not [!Equals [!Ref CrawlBucket, ""]]
  ServesOthers: !Not [!Equals [!Ref PartitionsBucket, ""]]
  KeepsPartitions: !Or [!Condition Crawls, !Condition ServesOthers]
  HasPartitionsDatabase: !Not [!Equals [!Ref PartitionsDatabase, ""]]
  HasSourceAccount: !Not [!Equals [!Ref SourceAccount, ""]]
  HasCatalogAccount: !Not [!Equals [!Ref CatalogAccount, ""]]
  HasSourceKeys: !Not [!Equals [!Join ["", !Ref SourceKeyArns], ""]]
  HasLakeKeys: !Not [!Equals [!Join ["", !Ref LakeKeyArns], ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]
  HasSourcePrefix: !Not [!Equals [!Ref SourcePrefix, ""]]
  HasCrawlPrefix: !Not [!Equals [!Ref CrawlPrefix, ""]]
  HasPartitionsPrefix: !Not [!Equals [!Ref PartitionsPrefix, ""]]

Globals:
  Function:
    CodeUri: ./
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: !Ref MemorySize
    Environment:
      Variables:
        LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}
        LAKEREFLEX_CATALOG_ID: !Ref CatalogAccount

Resources:
  ConvertFunction:
    Type: AWS::Serverless::Function
    Condition: Converts
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-convert
    Properties:
      Timeout: 900
      # An object's Parquet waits here until its schema is agreed.
      EphemeralStorage:
        Size: 10240
      Role: !GetAtt ConvertRole.Arn
      LoggingConfig:
        LogGroup: !Ref ConvertLogs
      # Takes the events of a direct trigger that failed three times.
      DeadLetterQueue:
        Type: SQS
        TargetArn: !GetAtt ConvertDeadLetters.Arn

  ConvertLogs:
    Condition: Converts
    <<: &logs
      Type: AWS::Logs::LogGroup
      DeletionPolicy: Delete
      UpdateReplacePolicy: Delete
      Properties:
        RetentionInDays: 30

  ConvertRole:
    Type: AWS::IAM::Role
    Condition: Converts
    Properties:
      AssumeRolePolicyDocument: &for-lambda
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      Policies:
        - PolicyName: convert
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadSourcesAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - &sources !Sub arn:${AWS::Partition}:s3:::${SourceBucket}/${SourcePrefix}*
                  - &config !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              # Without it, S3 answers a missing key with 403 and not 404.
              - Sid: TellMissingFromDenied
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - &source-bucket !Sub arn:${AWS::Partition}:s3:::${SourceBucket}
                  - &lake-bucket !Sub arn:${AWS::Partition}:s3:::${LakeBucket}
                  - &config-bucket !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              - Sid: KeepTables
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: &lake !Sub arn:${AWS::Partition}:s3:::${LakeBucket}/${LakePrefix}*
              # A batch call may be checked under its own name or its single form's, so both are granted.
              - &keep-catalog
                Sid: KeepCatalog
                Effect: Allow
                Action:
                  - glue:CreateDatabase
                  - glue:GetTable
                  - glue:CreateTable
                  - glue:UpdateTable
                  - glue:GetPartition
                  - glue:BatchGetPartition
                  - glue:CreatePartition
                  - glue:BatchCreatePartition
                  - glue:UpdatePartition
                  - glue:BatchUpdatePartition
                  - glue:DeletePartition
                  - glue:BatchDeletePartition
                Resource: &database
                  - &catalog !Sub
                    - arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:catalog
                    - &owner { Owner: !If [HasCatalogAccount, !Ref CatalogAccount, !Ref AWS::AccountId] }
                  - !Sub ["arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:database/${Database}", *owner]
                  - !Sub ["arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:table/${Database}/*", *owner]
              - Sid: ListPartitions
                Effect: Allow
                Action: glue:GetPartitions
                Resource: *database
              - &read-under-source-keys !If
                - HasSourceKeys
                - Sid: ReadUnderSourceKeys
                  Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref SourceKeyArns
                  Condition: &through-s3
                    StringEquals: { "kms:ViaService": !Sub "s3.${AWS::Region}.amazonaws.com" }
                - !Ref AWS::NoValue
              - &write-under-lake-keys !If
                - HasLakeKeys
                - Sid: WriteUnderLakeKeys
                  Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Ref LakeKeyArns
                  Condition: *through-s3
                - !Ref AWS::NoValue
              - Sid: WriteLogs
                Effect: Allow
                Action: &write-logs [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ConvertLogs.Arn
              - Sid: SendDeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt ConvertDeadLetters.Arn
              - !If
                - UsesQueue
                - Sid: TakeEvents
                  Effect: Allow
                  Action: &take-events [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: !GetAtt ConvertQueue.Arn
                - !Ref AWS::NoValue

  ConvertDeadLetters:
    Condition: Converts
    <<: &dead-letters
      Type: AWS::SQS::Queue
      DeletionPolicy: Delete
      UpdateReplacePolicy: Delete
      Properties:
        MessageRetentionPeriod: 1209600
        SqsManagedSseEnabled: true

  # An existing bucket: EventBridge, then the queue, then the function.
  ConvertQueue:
    Type: AWS::SQS::Queue
    Condition: UsesQueue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # Six times the function's timeout, as Lambda's guide asks.
      VisibilityTimeout: 5400
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt ConvertDeadLetters.Arn
        maxReceiveCount: 5

  ConvertRule:
    Type: AWS::Events::Rule
    Condition: UsesQueue
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created, Object Restore Completed, Object Deleted]
        detail:
          bucket:
            name: [!Ref SourceBucket]
          object:
            key:
              - !If [HasSourcePrefix, { prefix: !Ref SourcePrefix }, { exists: true }]
          # An object that expires keeps its rows.
          reason: [{ anything-but: Lifecycle Expiration }, { exists: false }]
      Targets:
        - Id: convert
          Arn: !GetAtt ConvertQueue.Arn

  ConvertQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: UsesQueue
    Properties:
      Queues: [!Ref ConvertQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt ConvertQueue.Arn
            Condition:
              ArnEquals: { "aws:SourceArn": !GetAtt ConvertRule.Arn }

  ConvertQueueSource:
    Type: AWS::Lambda::EventSourceMapping
    Condition: UsesQueue
    Properties:
      FunctionName: !Ref ConvertFunction
      EventSourceArn: !GetAtt ConvertQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref MaximumConcurrency

  # A new bucket: it triggers the function directly.
  NewSourceBucket:
    Type: AWS::S3::Bucket
    Condition: MakesBucket
    DependsOn: ConvertBucketPermission
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Ref SourceBucket
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      NotificationConfiguration:
        LambdaConfigurations:
          - Event: s3:ObjectCreated:*
            Function: !GetAtt ConvertFunction.Arn
            Filter: !If
              - HasSourcePrefix
              - S3Key:
                  Rules: [{ Name: prefix, Value: !Ref SourcePrefix }]
              - !Ref AWS::NoValue
          - Event: s3:ObjectRemoved:*
            Function: !GetAtt ConvertFunction.Arn
            Filter: !If
              - HasSourcePrefix
              - S3Key:
                  Rules: [{ Name: prefix, Value: !Ref SourcePrefix }]
              - !Ref AWS::NoValue

  ConvertBucketPermission:
    Type: AWS::Lambda::Permission
    Condition: MakesBucket
    Properties:
      FunctionName: !Ref ConvertFunction
      Action: lambda:InvokeFunction
      Principal: s3.amazonaws.com
      SourceAccount: !Ref AWS::AccountId
      SourceArn: !Sub arn:${AWS::Partition}:s3:::${SourceBucket}

  ManifestsFunction:
    Type: AWS::Serverless::Function
    Condition: Syncs
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-manifests
    Properties:
      Timeout: 900
      # A clean copy waits here until it is whole.
      EphemeralStorage:
        Size: 10240
      Role: !GetAtt ManifestsRole.Arn
      LoggingConfig:
        LogGroup: !Ref ManifestsLogs
      # Takes the scheduled events that failed three times.
      DeadLetterQueue:
        Type: SQS
        TargetArn: !GetAtt ManifestsDeadLetters.Arn
      Events:
        Schedule:
          Type: Schedule
          Properties:
            Schedule: !Ref SyncSchedule

  ManifestsLogs:
    Condition: Syncs
    <<: *logs

  ManifestsRole:
    Type: AWS::IAM::Role
    Condition: Syncs
    Properties:
      AssumeRolePolicyDocument: *for-lambda
      Policies:
        - PolicyName: manifests
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadTablesAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - &synced !Sub arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*
                  - *config
              - &read-elsewhere !If
                - ReadsElsewhere
                - Sid: ReadFilesOutsideTables
                  Effect: Allow
                  Action: s3:GetObject
                  Resource: !Ref SyncReadFrom
                - !Ref AWS::NoValue
              - &read-pointers !If
                - HasSyncDatabase
                - Sid: ReadPointers
                  Effect: Allow
                  Action: glue:GetTable
                  Resource:
                    - *catalog
                    - !Sub ["arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:database/${SyncDatabase}", *owner]
                    - !Sub ["arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:table/${SyncDatabase}/*", *owner]
                - !Ref AWS::NoValue
              - Sid: ListLogs
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - &sync-bucket !Sub arn:${AWS::Partition}:s3:::${SyncBucket}
                  - *config-bucket
              # Only our own folders: the function cannot change a table's log or data.
              - Sid: KeepManifestsAndCopies
                Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - &sync-state !Sub arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*_lakereflex/sync/*
                  - &symlinks !Sub arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*_symlink_format_manifest/*
              - Sid: FindAbandonedUploads
                Effect: Allow
                Action: s3:ListBucketMultipartUploads
                Resource: *sync-bucket
              - *keep-catalog
              - &list-catalog
                Sid: ListCatalog
                Effect: Allow
                Action: [glue:GetTables, glue:GetPartitions]
                Resource: *database
              - *read-under-source-keys
              - *write-under-lake-keys
              - Sid: WriteLogs
                Effect: Allow
                Action: *write-logs
                Resource: !GetAtt ManifestsLogs.Arn
              - Sid: SendDeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt ManifestsDeadLetters.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action: *take-events
                Resource: !GetAtt ManifestsQueue.Arn

  ManifestsDeadLetters:
    Condition: Syncs
    <<: *dead-letters

  ManifestsQueue:
    Type: AWS::SQS::Queue
    Condition: Syncs
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # Six times the function's timeout, as Lambda's guide asks.
      VisibilityTimeout: 5400
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt ManifestsDeadLetters.Arn
        maxReceiveCount: 5

  ManifestsRule:
    Type: AWS::Events::Rule
    Condition: Syncs
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created]
        detail:
          bucket:
            name: [!Ref SyncBucket]
          object:
            key:
              - wildcard: !Sub ${SyncPrefix}*_delta_log/*.json
              - wildcard: !Sub ${SyncPrefix}*.metadata.json
              - wildcard: !Sub ${SyncPrefix}*.metadata.json.gz
              - wildcard: !Sub ${SyncPrefix}*metadata/version-hint.text
      Targets:
        - Id: manifests
          Arn: !GetAtt ManifestsQueue.Arn

  ManifestsQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: Syncs
    Properties:
      Queues: [!Ref ManifestsQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt ManifestsQueue.Arn
            Condition:
              ArnEquals: { "aws:SourceArn": !GetAtt ManifestsRule.Arn }

  ManifestsQueueSource:
    Type: AWS::Lambda::EventSourceMapping
    Condition: Syncs
    Properties:
      FunctionName: !Ref ManifestsFunction
      EventSourceArn: !GetAtt ManifestsQueue.Arn
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref MaximumConcurrency

  ClassifyFunction:
    Type: AWS::Serverless::Function
    Condition: Crawls
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-classify
    Properties:
      Timeout: 120
      Role: !GetAtt ClassifyRole.Arn
      LoggingConfig:
        LogGroup: !Ref ClassifyLogs

  ClassifyLogs:
    Condition: Crawls
    <<: *logs

  ClassifyRole:
    Type: AWS::IAM::Role
    Condition: Crawls
    Properties:
      AssumeRolePolicyDocument: *for-lambda
      Policies:
        - PolicyName: classify
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadObjectsAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - &crawled !Sub arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*
                  - *config
              - Sid: ListFolders
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - &crawl-bucket !Sub arn:${AWS::Partition}:s3:::${CrawlBucket}
                  - *config-bucket
              # They lie in ROOT/_lakereflex/crawl/, or under crawl/ in the config's `state`.
              - Sid: HoldLeases
                Effect: Allow
                Action: s3:PutObject
                Resource: &crawl-leases !Sub arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*crawl/*lease-*.json
              - *keep-catalog
              # It drops its own table on a folder that turns out to be a Delta or Iceberg table.
              - Sid: ListAndDropTables
                Effect: Allow
                Action: [glue:GetTables, glue:DeleteTable]
                Resource: *database
              - *read-under-source-keys
              - *write-under-lake-keys
              - Sid: WriteLogs
                Effect: Allow
                Action: *write-logs
                Resource: !GetAtt ClassifyLogs.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action: *take-events
                Resource: !GetAtt ClassifyQueue.Arn

  ClassifyDeadLetters:
    Condition: Crawls
    <<: *dead-letters

  ClassifyQueue:
    Type: AWS::SQS::Queue
    Condition: Crawls
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 725
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt ClassifyDeadLetters.Arn
        maxReceiveCount: 5

  ClassifyRule:
    Type: AWS::Events::Rule
    Condition: Crawls
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created, Object Restore Completed]
        detail:
          bucket:
            name: [!Ref CrawlBucket]
          object:
            key:
              - !If [HasCrawlPrefix, { prefix: !Ref CrawlPrefix }, { exists: true }]
      Targets:
        - Id: classify
          Arn: !GetAtt ClassifyQueue.Arn

  ClassifyQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: Crawls
    Properties:
      Queues: [!Ref ClassifyQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt ClassifyQueue.Arn
            Condition:
              ArnEquals: { "aws:SourceArn": !GetAtt ClassifyRule.Arn }

  ClassifyQueueSource:
    Type: AWS::Lambda::EventSourceMapping
    Condition: Crawls
    Properties:
      FunctionName: !Ref ClassifyFunction
      EventSourceArn: !GetAtt ClassifyQueue.Arn
      BatchSize: 1000
      MaximumBatchingWindowInSeconds: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref MaximumConcurrency

  PartitionsFunction:
    Type: AWS::Serverless::Function
    Condition: KeepsPartitions
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-partitions
    Properties:
      MemorySize: 512
      Timeout: 120
      Role: !GetAtt PartitionsRole.Arn
      LoggingConfig:
        LogGroup: !Ref PartitionsLogs

  PartitionsLogs:
    Condition: KeepsPartitions
    <<: *logs

  PartitionsRole:
    Type: AWS::IAM::Role
    Condition: KeepsPartitions
    Properties:
      AssumeRolePolicyDocument: *for-lambda
      Policies:
        - PolicyName: partitions
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Objects are only asked whether they exist, where an event's key can be read in two ways.
              - Sid: FindObjectsAndReadConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !If [ServesOthers, !Sub "arn:${AWS::Partition}:s3:::${PartitionsBucket}/${PartitionsPrefix}*", !Ref AWS::NoValue]
                  - *config
              - Sid: ListPartitions
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !If [Crawls, *crawl-bucket, !Ref AWS::NoValue]
                  - &partitions-bucket !If [ServesOthers, !Sub "arn:${AWS::Partition}:s3:::${PartitionsBucket}", !Ref AWS::NoValue]
                  - *config-bucket
              - Sid: KeepPartitions
                Effect: Allow
                Action: &keep-partitions
                  - glue:GetTable
                  - glue:GetPartition
                  - glue:BatchGetPartition
                  - glue:CreatePartition
                  - glue:BatchCreatePartition
                  - glue:DeletePartition
                  - glue:BatchDeletePartition
                Resource: *database
              - !If
                - Crawls
                - Sid: FindCrawledTables
                  Effect: Allow
                  Action: glue:GetTables
                  Resource: *database
                - !Ref AWS::NoValue
              - !If
                - HasPartitionsDatabase
                - Sid: KeepOtherDatabase
                  Effect: Allow
                  Action: *keep-partitions
                  Resource: &partitions-database
                    - *catalog
                    - !Sub ["arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:database/${PartitionsDatabase}", *owner]
                    - !Sub ["arn:${AWS::Partition}:glue:${AWS::Region}:${Owner}:table/${PartitionsDatabase}/*", *owner]
                - !Ref AWS::NoValue
              # The config may be under a key of either list.
              - *read-under-source-keys
              - !If
                - HasLakeKeys
                - Sid: ReadUnderLakeKeys
                  Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref LakeKeyArns
                  Condition: *through-s3
                - !Ref AWS::NoValue
              - Sid: WriteLogs
                Effect: Allow
                Action: *write-logs
                Resource: !GetAtt PartitionsLogs.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action: *take-events
                Resource: !GetAtt PartitionsQueue.Arn

  PartitionsDeadLetters:
    Condition: KeepsPartitions
    <<: *dead-letters

  PartitionsQueue:
    Type: AWS::SQS::Queue
    Condition: KeepsPartitions
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 725
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt PartitionsDeadLetters.Arn
        maxReceiveCount: 5

  # `classify` adds the partitions of crawled tables, since it must see a file's columns first.
  CrawledDeletionsRule:
    Type: AWS::Events::Rule
    Condition: Crawls
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Deleted]
        detail:
          bucket:
            name: [!Ref CrawlBucket]
          object:
            key:
              - !If [HasCrawlPrefix, { prefix: !Ref CrawlPrefix }, { exists: true }]
      Targets:
        - Id: partitions
          Arn: !GetAtt PartitionsQueue.Arn

  PartitionsRule:
    Type: AWS::Events::Rule
    Condition: ServesOthers
    Properties:
      EventPattern:
        source: [aws.s3]
        detail-type: [Object Created, Object Deleted]
        detail:
          bucket:
            name: [!Ref PartitionsBucket]
          object:
            key:
              - !If [HasPartitionsPrefix, { prefix: !Ref PartitionsPrefix }, { exists: true }]
      Targets:
        - Id: partitions
          Arn: !GetAtt PartitionsQueue.Arn

  PartitionsQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: KeepsPartitions
    Properties:
      Queues: [!Ref PartitionsQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt PartitionsQueue.Arn
            Condition:
              ArnEquals:
                "aws:SourceArn":
                  - !If [Crawls, !GetAtt CrawledDeletionsRule.Arn, !Ref AWS::NoValue]
                  - !If [ServesOthers, !GetAtt PartitionsRule.Arn, !Ref AWS::NoValue]

  PartitionsQueueSource:
    Type: AWS::Lambda::EventSourceMapping
    Condition: KeepsPartitions
    Properties:
      FunctionName: !Ref PartitionsFunction
      EventSourceArn: !GetAtt PartitionsQueue.Arn
      BatchSize: 1000
      MaximumBatchingWindowInSeconds: 1
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig:
        MaximumConcurrency: !Ref MaximumConcurrency

  SweepFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-sweep
    Properties:
      Timeout: 900
      EphemeralStorage:
        Size: 10240
      Role: !GetAtt SweepRole.Arn
      LoggingConfig:
        LogGroup: !Ref SweepLogs
      # The next sweep is the retry.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
      Environment:
        Variables:
          LAKEREFLEX_SWEEP_REQUESTS: !Ref SweepRequests
          LAKEREFLEX_SWEEP_SINCE: !Ref SweepSince
      Events:
        Schedule:
          Type: Schedule
          Properties:
            Schedule: !Ref SweepSchedule

  SweepLogs:
    <<: *logs

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: *for-lambda
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadWhatTheOtherFunctionsRead
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !If [Converts, *sources, !Ref AWS::NoValue]
                  - !If [Converts, *lake, !Ref AWS::NoValue]
                  - !If [Syncs, *synced, !Ref AWS::NoValue]
                  - !If [Crawls, *crawled, !Ref AWS::NoValue]
                  - *config
                  - &sweep-state !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/*_lakereflex/sweep/*
              - Sid: ListFolders
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !If [Converts, *source-bucket, !Ref AWS::NoValue]
                  - !If [Converts, *lake-bucket, !Ref AWS::NoValue]
                  - !If [Syncs, *sync-bucket, !Ref AWS::NoValue]
                  - !If [Crawls, *crawl-bucket, !Ref AWS::NoValue]
                  - *partitions-bucket
                  - *config-bucket
              - Sid: KeepState
                Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !If [Crawls, *crawl-leases, !Ref AWS::NoValue]
                  - !If [Crawls, !Sub "arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*crawl/*seen.json", !Ref AWS::NoValue]
                  - *sweep-state
              - !If
                - Writes
                - Sid: KeepTables
                  Effect: Allow
                  Action: [s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                  Resource:
                    - !If [Converts, *lake, !Ref AWS::NoValue]
                    - !If [Syncs, *sync-state, !Ref AWS::NoValue]
                    - !If [Syncs, *symlinks, !Ref AWS::NoValue]
                - !Ref AWS::NoValue
              - !If
                - Writes
                - Sid: FindAbandonedUploads
                  Effect: Allow
                  Action: s3:ListBucketMultipartUploads
                  Resource:
                    - !If [Converts, *lake-bucket, !Ref AWS::NoValue]
                    - !If [Syncs, *sync-bucket, !Ref AWS::NoValue]
                - !Ref AWS::NoValue
              - *read-elsewhere
              - *read-pointers
              - *keep-catalog
              - *list-catalog
              - !If
                - Crawls
                - Sid: DropTables
                  Effect: Allow
                  Action: glue:DeleteTable
                  Resource: *database
                - !Ref AWS::NoValue
              - !If
                - HasPartitionsDatabase
                - Sid: KeepOtherDatabase
                  Effect: Allow
                  Action:
                    - glue:GetTable
                    - glue:GetPartitions
                    - glue:CreatePartition
                    - glue:BatchCreatePartition
                    - glue:DeletePartition
                    - glue:BatchDeletePartition
                  Resource: *partitions-database
                - !Ref AWS::NoValue
              - *read-under-source-keys
              - *write-under-lake-keys
              - Sid: WriteLogs
                Effect: Allow
                Action: *write-logs
                Resource: !GetAtt SweepLogs.Arn

  SourceAccountEvents:
    Type: AWS::Events::EventBusPolicy
    Condition: HasSourceAccount
    Properties:
      # Stacks share the default bus, so each one's statement is named by its id.
      StatementId: !Sub ["lakereflex-${Id}", { Id: !Select [2, !Split [/, !Ref AWS::StackId]] }]
      Statement:
        Effect: Allow
        Principal: { AWS: !Sub "arn:${AWS::Partition}:iam::${SourceAccount}:root" }
        Action: events:PutEvents
        Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
        Condition:
          ForAllValues:StringEquals: { "events:source": aws.s3 }

  ConvertDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Converts
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt ConvertDeadLetters.QueueName }]
      <<: &has-dead-letters
        AlarmDescription: Events failed on every try. Mend the cause in the function's log, and then redrive the queue.
        Namespace: AWS/SQS
        MetricName: ApproximateNumberOfMessagesVisible
        Statistic: Maximum
        Period: 300
        Threshold: 0
        <<: &above
          ComparisonOperator: GreaterThanThreshold
          EvaluationPeriods: 1
          TreatMissingData: notBreaching
          AlarmActions: &notify !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  ManifestsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Syncs
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt ManifestsDeadLetters.QueueName }]
      <<: *has-dead-letters

  ClassifyDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Crawls
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt ClassifyDeadLetters.QueueName }]
      <<: *has-dead-letters

  PartitionsDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: KeepsPartitions
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt PartitionsDeadLetters.QueueName }]
      <<: *has-dead-letters

  # A message ages while it waits for its next try. Each threshold lets one try fail and the second take all its time.
  ConvertQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: UsesQueue
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt ConvertQueue.QueueName }]
      Threshold: 7200
      <<: &is-old
        AlarmDescription: An event has failed twice, or the function is not keeping up with its queue.
        Namespace: AWS/SQS
        MetricName: ApproximateAgeOfOldestMessage
        Statistic: Maximum
        Period: 300
        <<: *above

  ManifestsQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Syncs
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt ManifestsQueue.QueueName }]
      Threshold: 7200
      <<: *is-old

  ClassifyQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Crawls
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt ClassifyQueue.QueueName }]
      Threshold: 1200
      <<: *is-old

  PartitionsQueueAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: KeepsPartitions
    Properties:
      Dimensions: [{ Name: QueueName, Value: !GetAtt PartitionsQueue.QueueName }]
      Threshold: 1200
      <<: *is-old

  RejectsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Converts
    Properties:
      AlarmDescription: Records were set aside. `lakereflex status` names the table, and its rejects files have the reasons.
      Metrics:
        - &both { Id: both, Expression: SUM(METRICS()) }
        - Id: convert
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: lakereflex
              MetricName: Rejected
              Dimensions: &of-convert [{ Name: Function, Value: !Ref ConvertFunction }]
            <<: &hourly-sum { Stat: Sum, Period: 3600 }
        - Id: sweep
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: lakereflex
              MetricName: Rejected
              Dimensions: &of-sweep [{ Name: Function, Value: !Ref SweepFunction }]
            <<: *hourly-sum
      Threshold: 0
      <<: *above

  SiblingsAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Converts
    Properties:
      AlarmDescription: A field came with a new type, whose values are in a sibling column. `lakereflex status` names it.
      Metrics:
        - *both
        - Id: convert
          ReturnData: false
          MetricStat:
            Metric: { Namespace: lakereflex, MetricName: NewSiblingColumns, Dimensions: *of-convert }
            <<: *hourly-sum
        - Id: sweep
          ReturnData: false
          MetricStat:
            Metric: { Namespace: lakereflex, MetricName: NewSiblingColumns, Dimensions: *of-sweep }
            <<: *hourly-sum
      Threshold: 0
      <<: *above

  RetypeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Converts
    Properties:
      AlarmDescription: A table's fractions are in a sibling column, and it is too large to fold unasked. Run `lakereflex retype` on it; the sweep's log names it.
      MetricName: TablesWaitingForRetype
      # Between sweeps, such an alarm stays as it is.
      <<: &seen-by-sweep
        Namespace: lakereflex
        Dimensions: *of-sweep
        Statistic: Maximum
        Period: 3600
        EvaluationPeriods: 1
        Threshold: 0
        ComparisonOperator: GreaterThanThreshold
        TreatMissingData: ignore
        AlarmActions: *notify

  StaleTablesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A sweep found tables that events had left behind. Its log names them, and `lakereflex doctor` checks the way of events.
      MetricName: StaleTables
      <<: *seen-by-sweep

  SweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A sweep could not bring some table up to date. Its log and `lakereflex status` have the cause.
      MetricName: SweepFailures
      <<: *seen-by-sweep

  SweepSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No sweep has finished. Its schedule is off, or its log has an error such as an invalid config.
      Namespace: lakereflex
      # Every sweep that finishes reports it, also as zero.
      MetricName: StaleTables
      Dimensions: *of-sweep
      Statistic: SampleCount
      Period: 3600
      EvaluationPeriods: !Ref SweepSilenceHours
      Threshold: 1
      ComparisonOperator: LessThanThreshold
      TreatMissingData: breaching
      AlarmActions: *notify

  # Each graph searches among the functions or queues that the stack has.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody: !Sub
        - |
          {"start": "-P1D", "widgets": [
            {"type": "metric", "width": 8, "properties": {"title": "Objects", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{lakereflex,Function} MetricName=\"Objects\" (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Records", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{lakereflex,Function} MetricName=\"Records\" (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Records set aside", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{lakereflex,Function} MetricName=\"Rejected\" (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "New sibling columns", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{lakereflex,Function} MetricName=\"NewSiblingColumns\" (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Failures", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{lakereflex,Function} (MetricName=\"Failures\" OR MetricName=\"SweepFailures\") (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Tables that need a look", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{lakereflex,Function} (MetricName=\"StaleTables\" OR MetricName=\"TablesWaitingForRetype\") (\"${Functions}\")', 'Maximum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Invocations", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{AWS/Lambda,FunctionName} MetricName=\"Invocations\" (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Errors and throttles", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{AWS/Lambda,FunctionName} (MetricName=\"Errors\" OR MetricName=\"Throttles\") (\"${Functions}\")', 'Sum', 300)"}]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Longest run", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{AWS/Lambda,FunctionName} MetricName=\"Duration\" (\"${Functions}\")', 'Maximum', 300)"}]]}},
            {"type": "metric", "width": 12, "properties": {"title": "Messages waiting", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{AWS/SQS,QueueName} MetricName=\"ApproximateNumberOfMessagesVisible\" (\"${Queues}\")', 'Maximum', 300)"}]]}},
            {"type": "metric", "width": 12, "properties": {"title": "Oldest message", "region": "${AWS::Region}", "metrics": [[
              {"expression": "SEARCH('{AWS/SQS,QueueName} MetricName=\"ApproximateAgeOfOldestMessage\" (\"${Queues}\")', 'Maximum', 300)"}]]}}
          ]}
        - Functions: !Join
            - '\" OR \"'
            - - !If [Converts, !Ref ConvertFunction, !Ref AWS::NoValue]
              - !If [Syncs, !Ref ManifestsFunction, !Ref AWS::NoValue]
              - !If [Crawls, !Ref ClassifyFunction, !Ref AWS::NoValue]
              - !If [KeepsPartitions, !Ref PartitionsFunction, !Ref AWS::NoValue]
              - !Ref SweepFunction
          Queues: !Join
            - '\" OR \"'
            - - !If [UsesQueue, !GetAtt ConvertQueue.QueueName, !Ref AWS::NoValue]
              - !If [Converts, !GetAtt ConvertDeadLetters.QueueName, !Ref AWS::NoValue]
              - !If [Syncs, !GetAtt ManifestsQueue.QueueName, !Ref AWS::NoValue]
              - !If [Syncs, !GetAtt ManifestsDeadLetters.QueueName, !Ref AWS::NoValue]
              - !If [Crawls, !GetAtt ClassifyQueue.QueueName, !Ref AWS::NoValue]
              - !If [Crawls, !GetAtt ClassifyDeadLetters.QueueName, !Ref AWS::NoValue]
              - !If [KeepsPartitions, !GetAtt PartitionsQueue.QueueName, !Ref AWS::NoValue]
              - !If [KeepsPartitions, !GetAtt PartitionsDeadLetters.QueueName, !Ref AWS::NoValue]

Outputs:
  SweepFunction:
    Value: !Ref SweepFunction
  ConvertQueue:
    Condition: UsesQueue
    Description: For `lakereflex backfill --queue`.
    Value: !Ref ConvertQueue
  ClassifyQueue:
    Condition: Crawls
    Description: For `lakereflex backfill --classify --queue`.
    Value: !Ref ClassifyQueue
  ConvertFunction:
    Condition: Converts
    Value: !Ref ConvertFunction
  DeadLetterQueue:
    Condition: Converts
    Description: Events whose objects could not be converted. The function's log has the cause.
    Value: !Ref ConvertDeadLetters
  ManifestsFunction:
    Condition: Syncs
    Value: !Ref ManifestsFunction
  ManifestsDeadLetterQueue:
    Condition: Syncs
    Description: Events whose tables could not be published. The function's log has the cause.
    Value: !Ref ManifestsDeadLetters
  ClassifyFunction:
    Condition: Crawls
    Value: !Ref ClassifyFunction
  ClassifyDeadLetterQueue:
    Condition: Crawls
    Description: Events whose objects could not be read or registered. The function's log has the cause.
    Value: !Ref ClassifyDeadLetters
  PartitionsFunction:
    Condition: KeepsPartitions
    Value: !Ref PartitionsFunction
  PartitionsDeadLetterQueue:
    Condition: KeepsPartitions
    Description: Events whose partitions could not be added or dropped. The function's log has the cause.
    Value: !Ref PartitionsDeadLetters
  Dashboard:
    Value: !Ref Dashboard
