AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: lakereflex turns files and Delta tables in S3 into tables in Glue.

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
    AllowedPattern: ^[a-z0-9_]+$
    Description: The Glue database that the config names. The functions create it if it is missing.
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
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
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]
  HasSourcePrefix: !Not [!Equals [!Ref SourcePrefix, ""]]
  HasCrawlPrefix: !Not [!Equals [!Ref CrawlPrefix, ""]]
  HasPartitionsPrefix: !Not [!Equals [!Ref PartitionsPrefix, ""]]

Resources:
  CatalogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A batch call may be checked under its own name or its single form's, so both are granted.
          - Sid: KeepCatalog
            Effect: Allow
            Action:
              - glue:CreateDatabase
              - glue:GetTable
              - glue:GetTables
              - glue:CreateTable
              - glue:UpdateTable
              - glue:GetPartitions
              - glue:GetPartition
              - glue:BatchGetPartition
              - glue:CreatePartition
              - glue:BatchCreatePartition
              - glue:UpdatePartition
              - glue:BatchUpdatePartition
              - glue:DeletePartition
              - glue:BatchDeletePartition
            Resource:
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Database}
              - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Database}/*

  ConvertFunction:
    Type: AWS::Serverless::Function
    Condition: Converts
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: lakereflex-convert
    Properties:
      CodeUri: ./
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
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
      Environment:
        Variables:
          LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}

  ConvertLogs:
    Type: AWS::Logs::LogGroup
    Condition: Converts
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: 30

  ConvertRole:
    Type: AWS::IAM::Role
    Condition: Converts
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref CatalogPolicy]
      Policies:
        - PolicyName: convert
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadSourcesAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SourceBucket}/${SourcePrefix}*
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              # Without it, S3 answers a missing key with 403 and not 404.
              - Sid: TellMissingFromDenied
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SourceBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${LakeBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              - Sid: KeepTables
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: !Sub arn:${AWS::Partition}:s3:::${LakeBucket}/${LakePrefix}*
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ConvertLogs.Arn
              - Sid: SendDeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt ConvertDeadLetters.Arn
              - !If
                - UsesQueue
                - Sid: TakeEvents
                  Effect: Allow
                  Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                  Resource: !GetAtt ConvertQueue.Arn
                - !Ref AWS::NoValue

  ConvertDeadLetters:
    Type: AWS::SQS::Queue
    Condition: Converts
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
      CodeUri: ./
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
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
      Environment:
        Variables:
          LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}
      Events:
        Schedule:
          Type: Schedule
          Properties:
            Schedule: !Ref SyncSchedule

  ManifestsLogs:
    Type: AWS::Logs::LogGroup
    Condition: Syncs
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: 30

  ManifestsRole:
    Type: AWS::IAM::Role
    Condition: Syncs
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref CatalogPolicy]
      Policies:
        - PolicyName: manifests
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadTablesAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              - !If
                - ReadsElsewhere
                - Sid: ReadFilesOutsideTables
                  Effect: Allow
                  Action: s3:GetObject
                  Resource: !Ref SyncReadFrom
                - !Ref AWS::NoValue
              - !If
                - HasSyncDatabase
                - Sid: ReadPointers
                  Effect: Allow
                  Action: glue:GetTable
                  Resource:
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${SyncDatabase}
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${SyncDatabase}/*
                - !Ref AWS::NoValue
              - Sid: ListLogs
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SyncBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              # Only our own folders: the function cannot change a table's log or data.
              - Sid: KeepManifestsAndCopies
                Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*_lakereflex/sync/*
                  - !Sub arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*_symlink_format_manifest/*
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ManifestsLogs.Arn
              - Sid: SendDeadLetters
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt ManifestsDeadLetters.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt ManifestsQueue.Arn

  ManifestsDeadLetters:
    Type: AWS::SQS::Queue
    Condition: Syncs
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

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
      CodeUri: ./
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: 120
      Role: !GetAtt ClassifyRole.Arn
      LoggingConfig:
        LogGroup: !Ref ClassifyLogs
      Environment:
        Variables:
          LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}

  ClassifyLogs:
    Type: AWS::Logs::LogGroup
    Condition: Crawls
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: 30

  ClassifyRole:
    Type: AWS::IAM::Role
    Condition: Crawls
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref CatalogPolicy]
      Policies:
        - PolicyName: classify
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadObjectsAndConfig
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              - Sid: ListFolders
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !Sub arn:${AWS::Partition}:s3:::${CrawlBucket}
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              - Sid: HoldLeases
                Effect: Allow
                Action: s3:PutObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*_lakereflex/crawl/*
              # For its own table on a folder that turns out to be a Delta or Iceberg table.
              - Sid: DropTables
                Effect: Allow
                Action: glue:DeleteTable
                Resource:
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Database}
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Database}/*
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ClassifyLogs.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt ClassifyQueue.Arn

  ClassifyDeadLetters:
    Type: AWS::SQS::Queue
    Condition: Crawls
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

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
      CodeUri: ./
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 120
      Role: !GetAtt PartitionsRole.Arn
      LoggingConfig:
        LogGroup: !Ref PartitionsLogs
      Environment:
        Variables:
          LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}

  PartitionsLogs:
    Type: AWS::Logs::LogGroup
    Condition: KeepsPartitions
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: 30

  PartitionsRole:
    Type: AWS::IAM::Role
    Condition: KeepsPartitions
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref CatalogPolicy]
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
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              - Sid: ListPartitions
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !If [Crawls, !Sub "arn:${AWS::Partition}:s3:::${CrawlBucket}", !Ref AWS::NoValue]
                  - !If [ServesOthers, !Sub "arn:${AWS::Partition}:s3:::${PartitionsBucket}", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              - !If
                - HasPartitionsDatabase
                - Sid: KeepOtherDatabase
                  Effect: Allow
                  Action:
                    - glue:GetTable
                    - glue:GetPartition
                    - glue:BatchGetPartition
                    - glue:CreatePartition
                    - glue:BatchCreatePartition
                    - glue:DeletePartition
                    - glue:BatchDeletePartition
                  Resource:
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${PartitionsDatabase}
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${PartitionsDatabase}/*
                - !Ref AWS::NoValue
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PartitionsLogs.Arn
              - Sid: TakeEvents
                Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt PartitionsQueue.Arn

  PartitionsDeadLetters:
    Type: AWS::SQS::Queue
    Condition: KeepsPartitions
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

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
      CodeUri: ./
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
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
          LAKEREFLEX_CONFIG: !Sub s3://${ConfigBucket}/${ConfigKey}
          LAKEREFLEX_SWEEP_REQUESTS: !Ref SweepRequests
          LAKEREFLEX_SWEEP_SINCE: !Ref SweepSince
      Events:
        Schedule:
          Type: Schedule
          Properties:
            Schedule: !Ref SweepSchedule

  SweepLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: 30

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref CatalogPolicy]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ReadWhatTheOtherFunctionsRead
                Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !If [Converts, !Sub "arn:${AWS::Partition}:s3:::${SourceBucket}/${SourcePrefix}*", !Ref AWS::NoValue]
                  - !If [Syncs, !Sub "arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*", !Ref AWS::NoValue]
                  - !If [Crawls, !Sub "arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/${ConfigKey}
              - Sid: ListFolders
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !If [Converts, !Sub "arn:${AWS::Partition}:s3:::${SourceBucket}", !Ref AWS::NoValue]
                  - !If [Converts, !Sub "arn:${AWS::Partition}:s3:::${LakeBucket}", !Ref AWS::NoValue]
                  - !If [Syncs, !Sub "arn:${AWS::Partition}:s3:::${SyncBucket}", !Ref AWS::NoValue]
                  - !If [Crawls, !Sub "arn:${AWS::Partition}:s3:::${CrawlBucket}", !Ref AWS::NoValue]
                  - !If [ServesOthers, !Sub "arn:${AWS::Partition}:s3:::${PartitionsBucket}", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}
              - Sid: KeepTablesAndState
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource:
                  - !If [Converts, !Sub "arn:${AWS::Partition}:s3:::${LakeBucket}/${LakePrefix}*", !Ref AWS::NoValue]
                  - !If [Syncs, !Sub "arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*_lakereflex/sync/*", !Ref AWS::NoValue]
                  - !If [Syncs, !Sub "arn:${AWS::Partition}:s3:::${SyncBucket}/${SyncPrefix}*_symlink_format_manifest/*", !Ref AWS::NoValue]
                  - !If [Crawls, !Sub "arn:${AWS::Partition}:s3:::${CrawlBucket}/${CrawlPrefix}*_lakereflex/crawl/*", !Ref AWS::NoValue]
                  - !Sub arn:${AWS::Partition}:s3:::${ConfigBucket}/*_lakereflex/sweep/*
              - !If
                - Writes
                - Sid: FindAbandonedUploads
                  Effect: Allow
                  Action: s3:ListBucketMultipartUploads
                  Resource:
                    - !If [Converts, !Sub "arn:${AWS::Partition}:s3:::${LakeBucket}", !Ref AWS::NoValue]
                    - !If [Syncs, !Sub "arn:${AWS::Partition}:s3:::${SyncBucket}", !Ref AWS::NoValue]
                - !Ref AWS::NoValue
              - !If
                - ReadsElsewhere
                - Sid: ReadFilesOutsideTables
                  Effect: Allow
                  Action: s3:GetObject
                  Resource: !Ref SyncReadFrom
                - !Ref AWS::NoValue
              - !If
                - HasSyncDatabase
                - Sid: ReadPointers
                  Effect: Allow
                  Action: glue:GetTable
                  Resource:
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${SyncDatabase}
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${SyncDatabase}/*
                - !Ref AWS::NoValue
              - !If
                - Crawls
                - Sid: DropTables
                  Effect: Allow
                  Action: glue:DeleteTable
                  Resource:
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${Database}
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${Database}/*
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
                  Resource:
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:catalog
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:database/${PartitionsDatabase}
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:${AWS::AccountId}:table/${PartitionsDatabase}/*
                - !Ref AWS::NoValue
              - Sid: WriteLogs
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLogs.Arn

  RetypeAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Converts
    Properties:
      AlarmDescription: A table's fractions are in a sibling column, and it is too large to fold unasked. Run `lakereflex retype` on it; the sweep's log names it.
      Namespace: lakereflex
      MetricName: TablesWaitingForRetype
      Dimensions: [{ Name: Function, Value: !Ref SweepFunction }]
      Statistic: Maximum
      Period: 3600
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

  SweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A sweep could not bring some table up to date. Its log and `lakereflex status` have the cause.
      Namespace: lakereflex
      MetricName: SweepFailures
      Dimensions: [{ Name: Function, Value: !Ref SweepFunction }]
      Statistic: Maximum
      Period: 3600
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]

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
